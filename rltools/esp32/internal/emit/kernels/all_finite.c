#include <stddef.h>
#include <stdint.h>
#include "bits_of.c"
#include "exponent_mask.c"

static int all_finite(const float *x, size_t count)
{
    const uint32_t e = exponent_mask();
    for (const float *const end = x + count / 2 * 2; x != end; x += 2) {
        if ((bits_of(x) & e) == e || (bits_of(x + 1) & e) == e) return 0;
    }
    return count % 2 == 0 || (bits_of(x) & e) != e;
}
