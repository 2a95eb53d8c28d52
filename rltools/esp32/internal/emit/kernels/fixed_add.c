#include <stddef.h>
#include "fixed_pack.c"
#include "fixed_plus.c"
#include "fixed_unpack.c"
#include "out_of_line.c"

/* Returns 0 for a sum that is out of range. */
OUT_OF_LINE
static int fixed_add(float *y, const float *a, const float *b, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct fixed_number u = fixed_unpack(a + i), v = fixed_unpack(b + i);
        if (v.exponent == 0 || v.exponent <= u.exponent - 30) y[i] = a[i];
        else if (!fixed_pack(y + i, fixed_plus(u, v))) return 0;
    }
    return 1;
}
