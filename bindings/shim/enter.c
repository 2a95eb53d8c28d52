/* Errors from Go, and the one call into Go that cannot fail. */
#include "enter.h"

int hd_raise_error(const char *text) {
    PyObject *errors = PyImport_ImportModule("hyperdrone._errors");
    PyObject *error = errors ? PyObject_CallMethod(errors, "from_core", "s", text) : NULL;
    if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_XDECREF(errors);
    return -1;
}

int hd_check_result(char *error) {
    if (!error) return 0;
    hd_raise_error(error);
    free(error);
    return -1;
}

PyObject *hd_misuse(void) {
    hd_raise_error("internal: a hot call got arguments that it cannot take");
    return NULL;
}

void hd_release(int operation, int64_t id) {
    hd_call call = {.operation = operation, .target = id};
    /* As the process ends, a thread that frees GPU memory would race the driver's own exit. */
    if (!hd_forked && Py_IsInitialized()) free(HD_GO(hyperdrone_call)(&call));
}
