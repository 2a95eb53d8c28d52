#include <stddef.h>
#include "window.c"

/* The cells that an output's kernel shares with the image: how many, and the first in each. */
struct span { size_t count, image, kernel; };
