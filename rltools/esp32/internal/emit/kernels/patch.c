#include <stddef.h>

/*
 * The inputs of a weighted sum: runs of adjacent floats, each multiplied by adjacent columns of W.
 * There is at least one run, of at least one float.
 */
struct patch {
    size_t runs, length;
    size_t x_stride, w_stride; /* from one run to the next, in floats of x and in columns of W */
    size_t columns;            /* of all of W */
};
