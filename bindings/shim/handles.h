/* The Python objects that own Go objects. */
#ifndef HYPERDRONE_HANDLES_H
#define HYPERDRONE_HANDLES_H

#include "arrays.h"

#include <stdatomic.h>

/* Owns one Go object. A model's handle also knows enough to allocate its output. */
typedef struct {
    PyObject_HEAD
    int64_t id;
    char on_gpu;          /* if so any call may wait, and so lets other threads run */
    atomic_int *busy;     /* of the model whose locks a call on this object takes */
    PyObject *forwarded;  /* becomes True when a forward pass finishes; as an object, Python reads it fastest */
    int type;             /* numpy's number for the dtype */
    int input_rank;       /* 0 unless this is a model with one input */
    int output_rank;
    npy_intp long_output; /* the output size from which a pass lets other threads run */
    npy_intp slow_output; /* and from which Ctrl-C can stop it */
    npy_intp output_shape[NPY_MAXDIMS];
} Handle;

/* The base of Model and State, so that a call finds their handle without looking up an attribute. */
typedef struct {
    PyObject_HEAD
    PyObject *handle;
} Owner;

HD_SHARED PyTypeObject *hd_handle_type, *hd_owner_type;
/* The busy count of a handle that belongs to no model. It stays 0. */
HD_SHARED atomic_int hd_no_model;

/* Returns a handle that releases id when it dies. */
Handle *hd_own(int64_t id);

static inline int is_handle(PyObject *object) { return Py_TYPE(object) == hd_handle_type; }

static inline int is_busy(Handle *handle) { return handle && atomic_load_explicit(handle->busy, memory_order_relaxed); }

static inline void count_busy(Handle *handle, int change) {
    if (handle && handle->busy != &hd_no_model) atomic_fetch_add(handle->busy, change);
}

#endif
