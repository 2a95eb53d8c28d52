#include <stddef.h>
#include <stdint.h>
#include "bits_of.c"

/* Each round can be undone, so a change to any one value changes the result. */
static uint32_t checksum(uint32_t sum, const float *x, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        sum = (sum ^ bits_of(x + i)) * 0x9e3779b1u;
        sum ^= sum >> 15;
    }
    return sum;
}
