/* Go's threads do not survive a fork, and its locks stay as they were. So a child's first call starts a new
   runtime in a fresh copy of the extension, which inherits from the old one. Only the copy's Go is used. */
#include "fork.h"

#include <pthread.h>
#include <stdio.h>
#include <time.h>

atomic_int hd_forked, hd_changing;
intptr_t hd_distance;

/* Python's forks that are about to happen. subprocess and C libraries announce none, and wait for nothing. */
static atomic_int announced;
/* Whether a fork has interrupted a call since the current runtime last ran. */
static int torn;
/* The fields of engine.Birth. */
static uint64_t birth_forks, birth_line;

/* The caller holds the GIL, so no call can begin. The limit is for one that waits on Python, as through a pipe. */
static void wait_for_changes(void) {
    enum { PATIENCE_SECONDS = 30 };
    struct timespec start, now, pause = {.tv_nsec = 50000};
    if (!announced) return;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (now = start; hd_changing && now.tv_sec - start.tv_sec < PATIENCE_SECONDS; clock_gettime(CLOCK_MONOTONIC, &now))
        nanosleep(&pause, NULL);
}

static void prepare_fork(void) {
    wait_for_changes();
    if (*HD_GO(hyperdrone_forks)) __atomic_fetch_add(*HD_GO(hyperdrone_forks), 1, __ATOMIC_SEQ_CST);
}

/* From Go's runtime/cgo, which binds a thread that has called Go, and calls Go again when that thread ends. */
extern uintptr_t x_cgo_pthread_key_created;
void x_cgo_bindm(void *g);

static void abandon_runtime(void) {
    if (*HD_GO(x_cgo_pthread_key_created)) HD_GO(x_cgo_bindm)(NULL);
    uint64_t forks = *HD_GO(hyperdrone_forks) ? **HD_GO(hyperdrone_forks) : 0;
    if (hd_forked) birth_line = birth_line * 0x9e3779b97f4a7c15 + forks;
    else birth_forks = forks, birth_line = 0;
    torn |= hd_changing != 0;
    hd_changing = announced = 0;
    hd_forked = 1;
    hd_forget_busy();
}

int hd_start_runtime(void) {
    char reason[512], text[1024];
    intptr_t distance;
    const char *lack = hd_lack_of_room();
    if (lack || hd_load_copy(&distance, reason, sizeof reason) < 0) {
        snprintf(text, sizeof text, "device: cannot restart hyperdrone in this forked process (%s); "
                                    "start the process with multiprocessing's \"spawn\" method", lack ? lack : reason);
        return hd_raise_error(text);
    }
    /* Until the copy has inherited, a fork or a release from another thread must see the old distance. */
    __typeof__(&hyperdrone_inherit) inherit = (void *)((intptr_t)hyperdrone_inherit + distance);
    if (hd_check_result(inherit(hd_distance - distance, torn, birth_forks, birth_line)) < 0) return -1;
    hd_distance = distance;
    hd_forked = torn = 0;
    return 0;
}

static PyObject *before_fork(PyObject *module, PyObject *unused) {
    announced++;
    return Py_NewRef(Py_None);
}

static PyObject *after_fork_in_parent(PyObject *module, PyObject *unused) {
    if (announced) announced--; /* 0 if the import came in between */
    return Py_NewRef(Py_None);
}

int hd_add_fork(PyObject *module) {
    static PyMethodDef functions[] = {
        {"before_fork", before_fork, METH_NOARGS, NULL},
        {"after_fork_in_parent", after_fork_in_parent, METH_NOARGS, NULL},
        {NULL},
    };
    hd_map_extension();
    if (pthread_atfork(prepare_fork, NULL, abandon_runtime) == 0) return PyModule_AddFunctions(module, functions);
    PyErr_NoMemory();
    return -1;
}
