/* Passes whose arguments need no conversion, and the methods that try them first. */
#include "enter.h"

/* Makes the output for x, and views it in y. shape has room for twice numpy's limit on axes. */
static PyObject *new_output(Handle *model, const hd_tensor *x, hd_tensor *y, npy_intp *shape) {
    int leading = x->rank > model->input_rank ? (int)x->rank - model->input_rank : 0, rank = leading + model->output_rank;
    size_t length = 1; /* If it wraps, numpy refuses the shape. */
    for (int axis = 0; axis < rank; axis++)
        length *= shape[axis] = axis < leading ? x->shape[axis] : model->output_shape[axis - leading];
    PyObject *array = hd_new_array(rank, shape, model->type);
    if (array) *y = (hd_tensor){PyArray_DATA((PyArrayObject *)array), (intptr_t *)shape, rank, length, x->is_double};
    return array;
}

static int takes_input(Handle *model, PyObject *x) { return model->input_rank && is_exactly_plain(x, model->type); }

/* The whole of a plain evaluate, evaluate_step or forward. state and y may be NULL, and mode 0.
   Returns NULL with no error set when Python must convert or check an argument first. */
static inline PyObject *plain_pass(int operation, Handle *model, PyObject *x, Handle *state, PyObject *y, int mode) {
    if (!takes_input(model, x)) return NULL;
    if (y && !(is_plain(y, model->type) && PyArray_ISWRITEABLE((PyArrayObject *)y))) return NULL;

    npy_intp x_shape[NPY_MAXDIMS], y_shape[2 * NPY_MAXDIMS];
    hd_evaluation pass;
    pass.x = view(x, x_shape);
    if (y) {
        pass.y = view(Py_NewRef(y), y_shape);
    } else if (!(y = new_output(model, &pass.x, &pass.y, y_shape))) {
        PyErr_Clear();
        return NULL;
    }
    int is_long = pass.y.length >= model->long_output;
    if (__builtin_expect(operation == HD_FORWARD || mode || is_long || is_busy(model), 0)) {
        hd_call call = {.operation = operation, .tensors = (hd_tensor[]){pass.y, {0}, pass.x}, .count = 3, .mode = mode};
        if (enter_go(&call, is_long, model, state) < 0) Py_CLEAR(y);
    } else if (evaluate_in_go(&pass, model, state) < 0) Py_CLEAR(y);
    return y;
}

/* takes(model, x) says whether x is the model's whole input and needs no conversion. */
static PyObject *takes(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 2 || !is_handle(args[0])) return hd_misuse();
    return PyBool_FromLong(takes_input((Handle *)args[0], args[1]));
}

/* forward(model, x) returns None where plain_pass declines. */
static PyObject *forward(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 2 || !is_handle(args[0])) return hd_misuse();
    PyObject *y = plain_pass(HD_FORWARD, (Handle *)args[0], args[1], NULL, NULL, 0);
    return y || PyErr_Occurred() ? y : Py_NewRef(Py_None);
}

/* Makes an array of a tuple's shape and views it. Returns NULL, with no error set, if it cannot. */
static PyObject *new_result(Handle *model, PyObject *tuple, hd_tensor *tensor, npy_intp *shape) {
    int rank = (int)PyTuple_Size(tuple);
    for (int axis = 0; axis < rank && axis < NPY_MAXDIMS; axis++) shape[axis] = PyLong_AsSsize_t(PyTuple_GetItem(tuple, axis));
    PyObject *array = PyErr_Occurred() || rank > NPY_MAXDIMS ? NULL : hd_new_array(rank, shape, model->type);
    if (array) *tensor = view(array, shape);
    else PyErr_Clear();
    return array;
}

/* fetch(model, operation, shape) returns what the last forward kept, or None if Python must handle the call. */
static PyObject *fetch(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 3 || !is_handle(args[0])) return hd_misuse();
    Handle *model = (Handle *)args[0];
    npy_intp shape[NPY_MAXDIMS];
    hd_tensor tensor;
    hd_call call = {.operation = (int)PyLong_AsLong(args[1]), .tensors = &tensor, .count = 1};
    PyObject *result = model->on_gpu ? NULL : new_result(model, args[2], &tensor, shape);
    if (!result) return Py_NewRef(Py_None);
    if (enter_go(&call, 0, model, NULL) < 0) Py_CLEAR(result);
    return result;
}

/* backward(model, operation, dy, d_log_prob, shape) returns the gradient of the one input, which has that
   shape, or None if the shape is. It returns NotImplemented if Python must convert or check an argument first. */
static PyObject *backward(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 5 || !is_handle(args[0])) return hd_misuse();
    Handle *model = (Handle *)args[0];
    PyObject *dy = args[2], *d_log_prob = args[3], *shape = args[4];
    if (model->on_gpu || !is_exactly_plain(dy, model->type) ||
        (d_log_prob != Py_None && !is_exactly_plain(d_log_prob, model->type)) || (shape != Py_None && !model->input_rank))
        return Py_NewRef(Py_NotImplemented);

    npy_intp shapes[3][NPY_MAXDIMS];
    hd_tensor tensors[3] = {view(dy, shapes[0])};
    hd_call call = {.operation = (int)PyLong_AsLong(args[1]), .tensors = tensors, .count = 2};
    if (d_log_prob != Py_None) tensors[1] = view(d_log_prob, shapes[1]);
    PyObject *dx = shape == Py_None ? Py_NewRef(Py_None) : new_result(model, shape, &tensors[call.count++], shapes[2]);
    if (!dx) return Py_NewRef(Py_NotImplemented);
    if (enter_go(&call, 2 * tensors[0].length >= model->long_output, model, NULL) < 0) Py_CLEAR(dx);
    return dx;
}

enum { HD_ROLLOUT = 2 }; /* rltools.ModeRollout */

/* A method that tries plain_pass before its Python form, since even entering a Python function
   would add a fifth to a batch-1 call. */
typedef struct {
    PyMethodDef definition;
    PyObject *fallback, *strings; /* strings owns the definition's name and doc */
} Shortcut;

static Shortcut shortcuts[2]; /* evaluate and evaluate_step */
static PyObject *out_name, *mode_name, *rollout;

static Handle *handle_of(PyObject *owner) {
    PyObject *handle = ((Owner *)owner)->handle;
    return handle && is_handle(handle) ? (Handle *)Py_NewRef(handle) : NULL;
}

/* Nearly every state is of one class, so that is remembered. */
static int is_owner(PyObject *object) {
    static PyTypeObject *known;
    if (Py_TYPE(object) == known) return 1;
    if (!PyObject_TypeCheck(object, hd_owner_type)) return 0;
    if (!known) known = (PyTypeObject *)Py_NewRef((PyObject *)Py_TYPE(object));
    return 1;
}

static PyObject *fall_back(PyObject *function, PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    PyObject *positional = PyTuple_New(count + 1), *keywords = PyDict_New();
    int ok = positional && keywords;
    for (Py_ssize_t i = 0; ok && i <= count; i++) PyTuple_SetItem(positional, i, Py_NewRef(i ? args[i - 1] : self));
    for (Py_ssize_t i = 0; ok && names && i < PyTuple_Size(names); i++)
        ok = PyDict_SetItem(keywords, PyTuple_GetItem(names, i), args[count + i]) == 0;
    PyObject *result = ok ? PyObject_Call(function, positional, keywords) : NULL;
    Py_XDECREF(positional);
    Py_XDECREF(keywords);
    return result;
}

static PyObject *shortcut(int is_step, PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    PyObject *name = names && PyTuple_Size(names) == 1 ? PyTuple_GetItem(names, 0) : NULL;
    int mode = name == mode_name && args[count] == rollout ? HD_ROLLOUT : 0;
    if (count == 1 + is_step && (!names || name == out_name || mode)) {
        Handle *model = handle_of(self), *state = NULL;
        if (is_step && is_owner(args[1])) state = handle_of(args[1]);
        PyObject *y = NULL;
        if (model && (!is_step || (state && !state->output_rank))) /* a model is not a state */
            y = plain_pass(is_step ? HD_EVALUATE_STEP : HD_EVALUATE, model, args[0], state, name == out_name ? args[count] : NULL, mode);
        Py_XDECREF((PyObject *)model);
        Py_XDECREF((PyObject *)state);
        if (y || PyErr_Occurred()) return y;
    }
    return fall_back(shortcuts[is_step].fallback, self, args, count, names);
}

static PyObject *shortcut_evaluate(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    return shortcut(0, self, args, count, names);
}

static PyObject *shortcut_step(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    return shortcut(1, self, args, count, names);
}

/* add_shortcut(owner, is_step, fallback, name, doc) returns the method, for a subclass of Owner. */
static PyObject *add_shortcut(PyObject *module, PyObject *args) {
    PyTypeObject *owner;
    PyObject *fallback;
    PyMethodDef definition = {.ml_flags = METH_FASTCALL | METH_KEYWORDS};
    int is_step;
    if (!PyArg_ParseTuple(args, "O!pOss", &PyType_Type, &owner, &is_step, &fallback, &definition.ml_name, &definition.ml_doc))
        return NULL;
    definition.ml_meth = (PyCFunction)(void (*)(void))(is_step ? shortcut_step : shortcut_evaluate);
    shortcuts[is_step] = (Shortcut){definition, Py_NewRef(fallback), Py_NewRef(args)};
    return PyDescr_NewMethod(owner, &shortcuts[is_step].definition);
}

int hd_add_passes(PyObject *module) {
    static PyMethodDef functions[] = {
        {"add_shortcut", add_shortcut, METH_VARARGS, NULL},
        HD_FASTCALL("forward", forward),
        HD_FASTCALL("takes", takes),
        HD_FASTCALL("backward", backward),
        HD_FASTCALL("fetch", fetch),
        {NULL},
    };
    out_name = PyUnicode_InternFromString("out");
    mode_name = PyUnicode_InternFromString("mode");
    rollout = PyUnicode_InternFromString("rollout"); /* Python interns the literal too */
    return out_name && mode_name && rollout ? PyModule_AddFunctions(module, functions) : -1;
}
