#include <stddef.h>

/* A window that slides over an image [height, width, channels]. */
struct axis { size_t inputs, outputs, kernel, stride, padding; };
struct window { struct axis down, across; size_t channels; };
