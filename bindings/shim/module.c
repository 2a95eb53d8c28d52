/* Adds the shim to the module that gopy generates. */
#define HD_IMPORTS_NUMPY
#include "enter.h"

int hyperdrone_add_shim(PyObject *module) {
    import_array1(-1);
    if (hd_add_handles(module) < 0 || hd_add_passes(module) < 0 || hd_add_calls(module) < 0) return -1;
    return hd_add_interrupt(module) < 0 || hd_add_dlpack(module) < 0 || hd_add_fork(module) < 0 ? -1 : hd_add_results(module);
}
