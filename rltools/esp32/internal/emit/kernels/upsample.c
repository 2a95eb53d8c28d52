#include <stddef.h>
#include "next_blend.c"
#include "out_of_line.c"

/* Resizes an image [height, width, channels] bilinearly. */
OUT_OF_LINE
static void upsample(float *y, const float *x, size_t height, size_t width, size_t channels,
                     size_t new_height, size_t new_width)
{
    struct position row = {0, height + new_height};
    for (size_t i = 0; i < new_height; i++) {
        const struct blend down = next_blend(&row, height, new_height);
        const float *const upper = x + down.before * width * channels;
        const float *const lower = x + down.after * width * channels;
        struct position column = {0, width + new_width};
        for (size_t j = 0; j < new_width; j++) {
            const struct blend across = next_blend(&column, width, new_width);
            for (size_t c = 0; c < channels; c++) {
                const size_t l = across.before * channels + c, r = across.after * channels + c;
                const float left = (1.0f - down.share) * upper[l] + down.share * lower[l];
                const float right = (1.0f - down.share) * upper[r] + down.share * lower[r];
                *y++ = (1.0f - across.share) * left + across.share * right;
            }
        }
    }
}
