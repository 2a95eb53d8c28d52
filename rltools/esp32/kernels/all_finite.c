#include <stddef.h>
#include "is_finite.c"

static int all_finite(const float *x, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!is_finite(x + i)) return 0;
    }
    return 1;
}
