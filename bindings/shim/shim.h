/* What the shim's files share. The shim is the Python side of the hot calls. */
#ifndef HYPERDRONE_SHIM_H
#define HYPERDRONE_SHIM_H

#include <Python.h>
#include <structmember.h>

#include "hot.h"

/* Avoids a load on each use of a variable from another file. */
#define HD_SHARED extern __attribute__((visibility("hidden")))

#define HD_FASTCALL(name, function) {name, (PyCFunction)(void (*)(void))function, METH_FASTCALL, NULL}

/* Each file adds its part to the module, or returns -1. */
int hd_add_calls(PyObject *module);
int hd_add_dlpack(PyObject *module);
int hd_add_fork(PyObject *module);
int hd_add_handles(PyObject *module);
int hd_add_interrupt(PyObject *module);
int hd_add_passes(PyObject *module);
int hd_add_results(PyObject *module);

/* enter.c */

/* Raises the error that text, "kind: message", describes, and returns -1. */
int hd_raise_error(const char *text);
/* Returns 0 for NULL, and otherwise raises and frees an error from Go. */
int hd_check_result(char *error);
/* Raises an internal error and returns NULL. */
PyObject *hd_misuse(void);
/* Releases a handle. It needs no GIL. */
void hd_release(int operation, int64_t id);

/* handles.c */

/* Resets the counts of running calls, since a forked child has none. */
void hd_forget_busy(void);

/* reload.c */

void hd_map_extension(void);
/* Loads the mapped extension again, and tells how far from this one. Or it writes a reason and returns -1. */
int hd_load_copy(intptr_t *distance, char *reason, size_t size);

/* room.c */

/* Returns NULL if the process's limits let one more Go runtime start, and otherwise what is lacking. */
const char *hd_lack_of_room(void);

/* interrupt.c */

/* Says whether Ctrl-C can stop the next call into Go. stops counts its earlier stops.
   No Python code may run until hd_end_watch. */
int hd_watch(int stops);
/* Takes what hd_watch and the call returned. Returns 1 to repeat the call, or else as hd_check_result. */
int hd_end_watch(int watched, char *error);

/* results.c */

/* Returns a numpy array with undefined contents. type is numpy's number for the dtype. */
PyObject *hd_new_array(int rank, const Py_intptr_t *shape, int type);

/* dlpack.c */

/* Returns a GpuTensor for memory that the handle id keeps alive. The tensor takes over the handle. */
PyObject *hd_own_gpu(const hd_tensor *memory, int64_t id);
/* If object is a GpuTensor, describes it in tensor and returns 1. */
int hd_view_gpu(PyObject *object, hd_tensor *tensor);
/* If object is a GpuTensor of another library, adds what it needs to order, which has room for it. */
void hd_order_gpu(PyObject *object, hd_order *order);

#endif
