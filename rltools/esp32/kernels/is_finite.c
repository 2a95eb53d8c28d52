#include "bits_of.c"

static inline int is_finite(const float *x)
{
    return (bits_of(x) & 0x7f800000u) != 0x7f800000u;
}
