/* Makes and frees handles and their owners. */
#include "enter.h"

PyTypeObject *hd_handle_type, *hd_owner_type;

/* For each model, the calls under way without the GIL: only those can hold its locks for long. The
   counts outlive every handle, and two models that share one merely release the GIL more often. */
enum { BUSY_COUNTS = 1024 };
static atomic_int busy_counts[BUSY_COUNTS];
atomic_int hd_no_model;

void hd_forget_busy(void) {
    for (int i = 0; i < BUSY_COUNTS; i++) busy_counts[i] = 0;
}

Handle *hd_own(int64_t id) {
    Handle *handle = (Handle *)PyType_GenericAlloc(hd_handle_type, 0);
    if (handle) handle->id = id, handle->busy = &hd_no_model;
    return handle;
}

static void handle_dealloc(PyObject *self) {
    Handle *handle = (Handle *)self;
    PyThreadState *thread = leave_python(handle->on_gpu, 0, handle, NULL);
    hd_release(HD_RELEASE, handle->id);
    return_to_python(thread, 0, handle, NULL);
    Py_XDECREF(handle->forwarded);
    PyObject_Free(self);
    Py_DECREF((PyObject *)hd_handle_type);
}

static void owner_dealloc(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    Py_CLEAR(((Owner *)self)->handle);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF((PyObject *)type);
}

static PyObject *handle_index(PyObject *self) { return PyLong_FromLongLong(((Handle *)self)->id); }

/* new_handle(parent) returns an empty handle, and the address where Go is to write its id. For a state or an
   optimizer, parent is the handle of its model, or of another such. For a model it is None. */
static PyObject *new_handle(PyObject *module, PyObject *parent) {
    if (parent != Py_None && !is_handle(parent)) return hd_misuse();
    Handle *handle = hd_own(0);
    if (!handle) return NULL;
    if (parent != Py_None) handle->on_gpu = ((Handle *)parent)->on_gpu, handle->busy = ((Handle *)parent)->busy;
    return Py_BuildValue("NL", handle, (long long)(intptr_t)&handle->id);
}

/* hold_model(handle, on_gpu, is_double, input_rank, output_shape, long_output, slow_output) completes and
   returns a new model's handle. */
static PyObject *hold_model(PyObject *module, PyObject *args) {
    static unsigned models;
    Handle *handle;
    int on_gpu, is_double, input_rank;
    PyObject *shape;
    Py_ssize_t long_output, slow_output;
    if (!PyArg_ParseTuple(args, "O!ppiO!nn", hd_handle_type, &handle, &on_gpu, &is_double, &input_rank, &PyTuple_Type, &shape,
                          &long_output, &slow_output))
        return NULL;
    handle->on_gpu = on_gpu;
    handle->busy = &busy_counts[models++ % BUSY_COUNTS];
    handle->type = is_double ? NPY_DOUBLE : NPY_FLOAT;
    handle->input_rank = input_rank;
    handle->long_output = on_gpu ? 0 : long_output;
    handle->slow_output = on_gpu ? NPY_MAX_INTP : slow_output;
    handle->output_rank = PyArray_IntpFromSequence(shape, handle->output_shape, NPY_MAXDIMS);
    return handle->output_rank < 0 ? NULL : Py_NewRef((PyObject *)handle);
}

int hd_add_handles(PyObject *module) {
    static PyMemberDef handle_members[] = {
        {"on_gpu", T_BOOL, offsetof(Handle, on_gpu), READONLY, NULL},
        {"forwarded", T_OBJECT_EX, offsetof(Handle, forwarded), 0, NULL},
        {NULL},
    };
    static PyType_Slot slots[] = {{Py_tp_dealloc, handle_dealloc}, {Py_nb_index, handle_index}, {Py_tp_members, handle_members}, {0}};
    static PyType_Spec spec = {"hyperdrone._core._native.Handle", sizeof(Handle), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    static PyMemberDef members[] = {{"_handle", T_OBJECT_EX, offsetof(Owner, handle), 0, NULL}, {NULL}};
    static PyType_Slot owner_slots[] = {{Py_tp_dealloc, owner_dealloc}, {Py_tp_members, members}, {0}};
    static PyType_Spec owner_spec = {"hyperdrone._core._native.Owner", sizeof(Owner), 0,
                                     Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, owner_slots};
    static PyMethodDef functions[] = {
        {"new_handle", new_handle, METH_O, NULL},
        {"hold_model", hold_model, METH_VARARGS, NULL},
        {NULL},
    };
    hd_handle_type = (PyTypeObject *)PyType_FromSpec(&spec);
    hd_owner_type = (PyTypeObject *)PyType_FromSpec(&owner_spec);
    if (!hd_handle_type || !hd_owner_type || PyModule_AddType(module, hd_owner_type) < 0) return -1;
    return PyModule_AddFunctions(module, functions);
}
