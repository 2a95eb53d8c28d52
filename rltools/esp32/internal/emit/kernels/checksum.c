#include <stddef.h>
#include <stdint.h>

/* Each round can be undone, so a change to any one byte changes the result. */
static uint32_t checksum(uint32_t sum, const void *data, size_t size)
{
    const unsigned char *const bytes = (const unsigned char *)data;
    for (size_t i = 0; i < size; i++) {
        sum = (sum ^ bytes[i]) * 0x9e3779b1u;
        sum ^= sum >> 15;
    }
    return sum;
}
