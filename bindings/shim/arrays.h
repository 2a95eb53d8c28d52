/* Turns numpy's arrays into hd_tensors without copying them. */
#ifndef HYPERDRONE_ARRAYS_H
#define HYPERDRONE_ARRAYS_H

#include "shim.h"

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#define NPY_TARGET_VERSION NPY_1_23_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL hd_numpy
#ifndef HD_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

static inline int is_plain(PyObject *object, int type) {
    PyArrayObject *array = (PyArrayObject *)object;
    return PyArray_Check(object) && PyArray_TYPE(array) == type && PyArray_ISCARRAY_RO(array);
}

/* A subclass may carry more than its data, as a masked array does. */
static inline int is_exactly_plain(PyObject *object, int type) { return PyArray_CheckExact(object) && is_plain(object, type); }

/* The shape is copied, because another thread may reshape the array while Go reads it. */
static inline hd_tensor view(PyObject *object, npy_intp *shape) {
    PyArrayObject *array = (PyArrayObject *)object;
    hd_tensor tensor = {PyArray_DATA(array), (intptr_t *)shape, PyArray_NDIM(array), 1, PyArray_TYPE(array) == NPY_DOUBLE};
    for (int axis = 0; axis < tensor.rank; axis++) tensor.length *= shape[axis] = PyArray_DIM(array, axis);
    return tensor;
}

#endif
