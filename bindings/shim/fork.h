/* What every call into Go does to support forked children. See fork.c. */
#ifndef HYPERDRONE_FORK_H
#define HYPERDRONE_FORK_H

#include "shim.h"

#include <stdatomic.h>

/* Set while the current runtime is an ancestor's, and so must not be called. */
HD_SHARED atomic_int hd_forked;
/* The bytes from this copy of the extension to the one that holds the current runtime. */
HD_SHARED intptr_t hd_distance;
/* The calls under way without the GIL that a fork must not interrupt. Increment it while holding the GIL. */
HD_SHARED atomic_int hd_changing;

/* The address of a function or a variable in that copy. */
#define HD_GO(function) ((__typeof__(&function))((intptr_t)&function + hd_distance))

int hd_start_runtime(void);

/* Returns -1, with an error set, if there is no runtime to call. */
static inline int need_runtime(void) { return __builtin_expect(hd_forked, 0) ? hd_start_runtime() : 0; }

/* gopy's C wrappers call Go through this. Its Go wrappers would take the GIL back on Go's stack, where a
   fork could not wait for them, and where Python would end a daemon thread as it exits.
   changes is 1 unless the function modifies nothing that a child inherits. stoppable is 0 if Ctrl-C must wait for it. */
#define HD_CONTROL(result, changes, stoppable, function, ...)   \
    for (int stops = 0, again = 1; again > 0; stops++) {        \
        if (need_runtime() < 0) return NULL;                    \
        char *failure = NULL;                                   \
        int watched = stoppable && hd_watch(stops);             \
        hd_changing += changes;                                 \
        PyThreadState *thread = PyEval_SaveThread();            \
        result = HD_GO(function)(&failure, ##__VA_ARGS__);      \
        hd_changing -= changes;                                 \
        PyEval_RestoreThread(thread);                           \
        again = hd_end_watch(watched, failure);                 \
    }

#endif
