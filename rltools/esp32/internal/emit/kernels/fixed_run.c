#include <stddef.h>
#include <stdint.h>

/* Some columns of a matrix. Each sum starts at half, is shifted, and is added to its output or replaces it. */
struct fixed_run { size_t pairs, rows; int32_t half, shift, adds; };
