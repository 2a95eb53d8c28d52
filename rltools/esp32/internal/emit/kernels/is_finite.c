#include "bits_of.c"
#include "exponent_mask.c"

static inline int is_finite(const float *x)
{
    return (~bits_of(x) & exponent_mask()) != 0;
}
