/* Every call into Go except the passes in passes.c. */
#include "enter.h"

/* mse(prediction, target, long_size) returns the loss and its gradient, or None if an argument needs converting. */
static PyObject *mse(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 3) return hd_misuse();
    int type = is_plain(args[0], NPY_FLOAT) ? NPY_FLOAT : NPY_DOUBLE;
    if (!is_exactly_plain(args[0], type) || !is_exactly_plain(args[1], type)) return Py_NewRef(Py_None);
    npy_intp shape[NPY_MAXDIMS], target_shape[NPY_MAXDIMS];
    hd_tensor tensors[4] = {[1] = view(args[0], shape), [2] = view(args[1], target_shape)};
    PyObject *gradient = hd_new_array((int)tensors[1].rank, shape, type);
    if (!gradient) {
        PyErr_Clear();
        return Py_NewRef(Py_None);
    }
    tensors[0] = view(gradient, shape);
    hd_call call = {.operation = HD_MSE, .tensors = tensors, .count = 4};
    int failed = enter_go(&call, tensors[0].length >= PyLong_AsSsize_t(args[2]), NULL, NULL) < 0;
    PyObject *loss = failed ? NULL : PyFloat_FromDouble(call.value);
    PyObject *result = loss ? PyTuple_Pack(2, loss, gradient) : NULL;
    Py_XDECREF(loss);
    Py_DECREF(gradient);
    return result;
}

/* run(operation, is_long, target) is call for an operation without arguments or a result. */
static PyObject *run(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 3 || !is_handle(args[2])) return hd_misuse();
    hd_call call = {.operation = (int)PyLong_AsLong(args[0])};
    return enter_go(&call, args[1] == Py_True, (Handle *)args[2], NULL) < 0 ? NULL : Py_NewRef(Py_None);
}

static int read_handle(PyObject *object, void *handle) {
    if (object != Py_None && !is_handle(object)) return hd_misuse() != NULL;
    if (object != Py_None) *(Handle **)handle = (Handle *)object;
    return 1;
}

/* call(operation, is_long, target, tensors=(), other=None, value=0.0, mode=0, mask=None) -> float */
static PyObject *call_go(PyObject *module, PyObject *args) {
    hd_call call = {0};
    int is_long;
    Handle *target = NULL, *other = NULL;
    PyObject *arrays = NULL, *mask = Py_None, *result = NULL;
    if (!PyArg_ParseTuple(args, "ipO&|O!O&diO", &call.operation, &is_long, read_handle, &target, &PyTuple_Type,
                          &arrays, read_handle, &other, &call.value, &call.mode, &mask))
        return NULL;
    if (mask != Py_None) {
        if (!is_plain(mask, NPY_BOOL)) return hd_misuse();
        call.mask = PyArray_DATA((PyArrayObject *)mask);
        call.mask_length = PyArray_SIZE((PyArrayObject *)mask);
    }
    call.count = arrays ? PyTuple_Size(arrays) : 0;
    call.tensors = calloc(call.count + 1, sizeof *call.tensors);
    /* The streams go behind the shapes. */
    npy_intp(*shapes)[NPY_MAXDIMS] = malloc(call.count * sizeof *shapes + (call.count + 1) * sizeof(intptr_t));
    hd_order order = {.streams = shapes ? (intptr_t *)(shapes + call.count) : NULL};
    if (!call.tensors || !shapes) PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < call.count && !PyErr_Occurred(); i++) {
        PyObject *array = PyTuple_GetItem(arrays, i);
        if (is_plain(array, NPY_FLOAT) || is_plain(array, NPY_DOUBLE)) call.tensors[i] = view(array, shapes[i]);
        else if (hd_view_gpu(array, &call.tensors[i])) hd_order_gpu(array, &order);
        else if (array != Py_None) hd_misuse();
        is_long |= call.tensors[i].place;
    }
    if (order.count) call.order = &order;
    if (!PyErr_Occurred() && enter_go(&call, is_long, target, other) == 0) result = PyFloat_FromDouble(call.value);
    free(call.tensors);
    free(shapes);
    return result;
}

/* flat(operation, model, writable) views one of a model's flat buffers, as an array or a GpuTensor. */
static PyObject *flat(PyObject *module, PyObject *args) {
    hd_tensor tensor = {0};
    hd_call call = {.tensors = &tensor};
    Handle *model;
    int writable;
    if (!PyArg_ParseTuple(args, "iO!p", &call.operation, hd_handle_type, &model, &writable)) return NULL;
    if (enter_go(&call, 0, model, NULL) < 0) return NULL;
    if (tensor.place) return hd_own_gpu(&tensor, call.other);
    PyObject *owner = (PyObject *)hd_own(call.other);
    if (!owner) return NULL;
    npy_intp length = tensor.length;
    PyObject *array = PyArray_New(&PyArray_Type, 1, &length, tensor.is_double ? NPY_DOUBLE : NPY_FLOAT, NULL, tensor.data,
                                  0, writable ? NPY_ARRAY_CARRAY : NPY_ARRAY_CARRAY_RO, NULL);
    if (!array) Py_DECREF(owner);
    else if (PyArray_SetBaseObject((PyArrayObject *)array, owner) < 0) Py_CLEAR(array);
    return array;
}

/* allocate(gpu, length) returns a GpuTensor of zeros. */
static PyObject *allocate(PyObject *module, PyObject *args) {
    hd_tensor tensor = {0};
    hd_call call = {.operation = HD_ALLOCATE, .tensors = &tensor};
    if (!PyArg_ParseTuple(args, "in", &tensor.place, &tensor.length)) return NULL;
    tensor.place++;
    return enter_go(&call, 1, NULL, NULL) < 0 ? NULL : hd_own_gpu(&tensor, call.other);
}

/* is_plain(array, dtype.num) says whether Go can read the array in place. */
static PyObject *check_plain(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 2) return hd_misuse();
    return PyBool_FromLong(is_plain(args[0], (int)PyLong_AsLong(args[1])));
}

static void count_all_busy(PyObject *objects, int change) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(objects); i++)
        if (is_handle(PyTuple_GetItem(objects, i))) count_busy((Handle *)PyTuple_GetItem(objects, i), change);
}

/* control(function, arguments) calls one of gopy's functions, which all release the GIL. */
static PyObject *control(PyObject *module, PyObject *args) {
    PyObject *function, *arguments;
    if (!PyArg_ParseTuple(args, "OO!", &function, &PyTuple_Type, &arguments)) return NULL;
    count_all_busy(arguments, 1);
    PyObject *result = PyObject_Call(function, arguments, NULL);
    count_all_busy(arguments, -1);
    return result;
}

int hd_add_calls(PyObject *module) {
    static PyMethodDef functions[] = {
        HD_FASTCALL("mse", mse),
        HD_FASTCALL("run", run),
        {"call", call_go, METH_VARARGS, NULL},
        HD_FASTCALL("is_plain", check_plain),
        {"flat", flat, METH_VARARGS, NULL},
        {"allocate", allocate, METH_VARARGS, NULL},
        {"control", control, METH_VARARGS, NULL},
        {NULL},
    };
#define HD_PUBLISH(name) if (PyModule_AddIntConstant(module, #name, HD_##name) < 0) return -1;
    HD_OPERATIONS(HD_PUBLISH)
    return PyModule_AddFunctions(module, functions);
}
