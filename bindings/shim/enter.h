/* The ways into Go. They are inline, since a function call would show in a batch-1 pass. */
#ifndef HYPERDRONE_ENTER_H
#define HYPERDRONE_ENTER_H

#include "handles.h"

#include <stdlib.h>

/* Go's threads do not survive a fork, so a child that called into Go could hang. */
HD_SHARED int hd_forked;

static inline int check_fork(void) {
    if (!hd_forked) return 0;
    return hd_raise_error("device: hyperdrone cannot run in a process forked after it was imported; "
                       "use multiprocessing's \"spawn\" or \"forkserver\" start method");
}

/* Short calls keep the GIL, since getting it back from a busy thread takes far longer than they do,
   unless they might have to wait for a lock. Either handle may be NULL. */
static inline PyThreadState *leave_python(int is_long, Handle *target, Handle *other) {
    if (!is_long && !is_busy(target) && !is_busy(other)) return NULL;
    count_busy(target, 1);
    count_busy(other, 1);
    return PyEval_SaveThread();
}

static inline void return_to_python(PyThreadState *thread, Handle *target, Handle *other) {
    if (!thread) return;
    count_busy(target, -1);
    count_busy(other, -1);
    PyEval_RestoreThread(thread);
}

static inline int check_result(char *error) {
    if (!error) return 0;
    hd_raise_error(error);
    free(error);
    return -1;
}

static inline int enter_go(hd_call *call, int is_long, Handle *target, Handle *other) {
    if (check_fork() < 0) return -1;
    call->target = target ? target->id : 0;
    call->other = other ? other->id : 0;
    is_long |= (target && target->on_gpu) || (other && other->on_gpu);
    PyThreadState *thread = leave_python(is_long, target, other);
    char *error = hyperdrone_call(call);
    return_to_python(thread, target, other);
    return check_result(error);
}

static inline int evaluate_in_go(hd_evaluation *call, Handle *model, Handle *state) {
    if (check_fork() < 0) return -1;
    call->error = NULL;
    call->model = model->id;
    call->state = state ? state->id : 0;
    PyThreadState *thread = leave_python(call->y.length >= model->long_output, model, NULL);
    hyperdrone_evaluate(call);
    return_to_python(thread, model, NULL);
    return check_result(call->error);
}

#endif
