#include <stddef.h>
#include "fixed_pack.c"
#include "fixed_times.c"
#include "fixed_unpack.c"

static void fixed_leaky_relu(float *y, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (fixed_bits(y + i) & FIXED_SIGN) (void)fixed_pack(y + i, fixed_times(fixed_unpack(y + i), FIXED_ONE / 100));
    }
}
