#include <stddef.h>

/* The means of x - origin and of its square. Summing in parts keeps those of a whole image accurate. */
struct moments { float mean, square; };

static struct moments moments(const float *x, size_t count, float origin)
{
    struct moments total = {0.0f, 0.0f};
    for (size_t i = 0; i < count;) {
        float sum = 0.0f, squares = 0.0f;
        for (const size_t stop = count - i > 128 ? i + 128 : count; i < stop; i++) {
            const float d = x[i] - origin;
            sum += d;
            squares += d * d;
        }
        total.mean += sum;
        total.square += squares;
    }
    total.mean /= (float)count;
    total.square /= (float)count;
    return total;
}
