/* Makes the arrays that calls return. The C library gives large blocks back to the system, and faulting
   them in again takes longer than many passes do, so a few that numpy has freed are kept for the next results. */
#include "arrays.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    CACHE_LINE = 64,
    PAGE = 4 << 10,
    SMALLEST = 64 << 10, /* below this, the C library recycles by itself */
    HUGE_PAGES_FROM = 4 << 20,
    LARGEST = 16 << 20,
    KEPT_BYTES = 32 << 20,
    KEPT_BLOCKS = 8,
};

/* Oldest first. numpy allocates and frees with the GIL held. */
static struct {
    void *data;
    size_t size;
} kept[KEPT_BLOCKS];
static int kept_count;
static size_t kept_bytes;

static void *take(int i) {
    void *data = kept[i].data;
    kept_bytes -= kept[i].size;
    memmove(&kept[i], &kept[i + 1], (--kept_count - i) * sizeof *kept);
    return data;
}

static void *block_malloc(void *context, size_t size) {
    for (int i = kept_count - 1; i >= 0; i--)
        if (kept[i].size == size) return take(i);
    void *data;
    if (posix_memalign(&data, size < HUGE_PAGES_FROM ? CACHE_LINE : PAGE, size)) return NULL;
#ifdef MADV_HUGEPAGE
    if (size >= HUGE_PAGES_FROM) madvise(data, size, MADV_HUGEPAGE); /* as numpy's own allocator does */
#endif
    return data;
}

static void block_free(void *context, void *data, size_t size) {
    if (!data || size < SMALLEST || size > LARGEST) { /* the array was resized */
        free(data);
        return;
    }
    while (kept_count == KEPT_BLOCKS || kept_bytes + size > KEPT_BYTES) free(take(0));
    kept[kept_count].data = data;
    kept[kept_count++].size = size;
    kept_bytes += size;
}

static void *block_calloc(void *context, size_t count, size_t size) { return calloc(count, size); }

static void *block_realloc(void *context, void *data, size_t size) { return realloc(data, size); }

static PyDataMem_Handler recycler = {"hyperdrone", 1, {NULL, block_malloc, block_calloc, block_realloc, block_free}};
static PyObject *recycler_capsule;
static PyArray_Descr *float32;

PyObject *hd_new_array(int rank, const Py_intptr_t *shape, int type) {
    /* A fast path for a control loop's result: even the sizing below and looking up a dtype would slow it. */
    if (type == NPY_FLOAT && rank && rank <= 2 && (rank == 1 || shape[0] == 1) && shape[rank - 1] < SMALLEST / 4) {
        Py_INCREF((PyObject *)float32);
        return PyArray_NewFromDescr(&PyArray_Type, float32, rank, shape, NULL, NULL, 0, NULL);
    }
    double bytes = type == NPY_DOUBLE ? 8 : type == NPY_FLOAT ? 4 : 1;
    for (int axis = 0; axis < rank; axis++) bytes *= shape[axis];
    if (bytes < SMALLEST || bytes > LARGEST) return PyArray_SimpleNew(rank, shape, type);

    /* An array remembers the handler that was current when it was made. */
    PyObject *usual = PyDataMem_SetHandler(recycler_capsule), *kind, *error, *traceback;
    if (!usual) return NULL;
    PyObject *array = PyArray_SimpleNew(rank, shape, type);
    PyErr_Fetch(&kind, &error, &traceback);
    PyObject *ours = PyDataMem_SetHandler(usual);
    if (kind) PyErr_Restore(kind, error, traceback);
    if (!ours) Py_CLEAR(array);
    Py_XDECREF(ours);
    Py_DECREF(usual);
    return array;
}

/* empty(shape, dtype.num) is numpy.empty. */
static PyObject *empty(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 2) return hd_misuse();
    npy_intp shape[NPY_MAXDIMS];
    int rank = PyArray_IntpFromSequence(args[0], shape, NPY_MAXDIMS);
    if (rank < 0) return NULL;
    if (rank > NPY_MAXDIMS) return PyErr_Format(PyExc_ValueError, "numpy's arrays cannot have %d axes", rank);
    return hd_new_array(rank, shape, (int)PyLong_AsLong(args[1]));
}

int hd_add_results(PyObject *module) {
    static PyMethodDef functions[] = {HD_FASTCALL("empty", empty), {NULL}};
    float32 = PyArray_DescrFromType(NPY_FLOAT);
    recycler_capsule = PyCapsule_New(&recycler, "mem_handler", NULL);
    return recycler_capsule ? PyModule_AddFunctions(module, functions) : -1;
}
