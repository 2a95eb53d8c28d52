/* The ways into Go. They are inline, since a function call would show in a batch-1 pass. */
#ifndef HYPERDRONE_ENTER_H
#define HYPERDRONE_ENTER_H

#include "fork.h"
#include "handles.h"

#include <stdlib.h>

/* Short calls keep the GIL, since getting it back from a busy thread takes far longer than they do,
   unless they might have to wait for a lock. A fork waits for a call that changes something. Either handle may be NULL. */
static inline PyThreadState *leave_python(int is_long, int changes, Handle *target, Handle *other) {
    if (!is_long && !is_busy(target) && !is_busy(other)) return NULL;
    count_busy(target, 1);
    count_busy(other, 1);
    hd_changing += changes;
    return PyEval_SaveThread();
}

static inline void return_to_python(PyThreadState *thread, int changes, Handle *target, Handle *other) {
    if (!thread) return;
    count_busy(target, -1);
    count_busy(other, -1);
    hd_changing -= changes;
    PyEval_RestoreThread(thread);
}

static inline int enter_go(hd_call *call, int is_long, Handle *target, Handle *other) {
    if (need_runtime() < 0) return -1;
    call->target = target ? target->id : 0;
    call->other = other ? other->id : 0;
    is_long |= (target && target->on_gpu) || (other && other->on_gpu);
    int changes = target && !target->on_gpu && (other || call->operation != HD_EVALUATE);
    PyThreadState *thread = leave_python(is_long, changes, target, other);
    char *error = HD_GO(hyperdrone_call)(call);
    return_to_python(thread, changes, target, other);
    return hd_check_result(error);
}

static inline int evaluate_in_go(hd_evaluation *call, Handle *model, Handle *state) {
    if (need_runtime() < 0) return -1;
    call->error = NULL;
    call->model = model->id;
    call->state = state ? state->id : 0;
    PyThreadState *thread = leave_python(call->y.length >= model->long_output, state != NULL, model, NULL);
    HD_GO(hyperdrone_evaluate)(call);
    return_to_python(thread, state != NULL, model, NULL);
    return call->error ? hd_check_result(call->error) : 0;
}

#endif
