/* The functions that call Go. They are inline, since a function call would measurably slow a batch-1 pass. */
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

/* Says whether a long call is worth the system calls that it takes to watch for Ctrl-C. */
static inline int is_slow(const hd_call *call, Handle *target) {
    if (call->operation == HD_UPDATE_STATISTICS) return 1;
    return call->operation <= HD_BACKWARD_FULL && target && call->count && call->tensors[0].length >= target->slow_output;
}

static inline int enter_go(hd_call *call, int is_long, Handle *target, Handle *other) {
    is_long |= (target && target->on_gpu) || (other && other->on_gpu);
    int changes = target && !target->on_gpu && (other || call->operation != HD_EVALUATE), result, stops = 0;
    double value = call->value;
    do {
        if (need_runtime() < 0) return -1;
        call->target = target ? target->id : 0;
        call->other = other ? other->id : 0;
        call->value = value;
        int watched = ((is_long && is_slow(call, target)) || is_busy(target) || is_busy(other)) && hd_watch(stops++);
        PyThreadState *thread = leave_python(is_long || watched, changes, target, other);
        char *error = HD_GO(hyperdrone_call)(call);
        return_to_python(thread, changes, target, other);
        if (call->operation == HD_FORWARD && target && !error) {
            Py_XDECREF(target->forwarded);
            target->forwarded = Py_NewRef(Py_True);
        }
        result = watched || error ? hd_end_watch(watched, error) : 0;
    } while (result > 0);
    return result;
}

/* For a short evaluation of a model that is not busy: it keeps the GIL. */
static inline int evaluate_in_go(hd_evaluation *call, Handle *model, Handle *state) {
    if (need_runtime() < 0) return -1;
    call->error = NULL;
    call->model = model->id;
    call->state = state ? state->id : 0;
    HD_GO(hyperdrone_evaluate)(call);
    return call->error ? hd_check_result(call->error) : 0;
}

#endif
