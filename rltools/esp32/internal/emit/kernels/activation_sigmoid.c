#include <math.h>

/* The limits keep expf from overflowing or underflowing. */
static float activation_sigmoid(float x)
{
    if (x < -80.0f) return 0.0f;
    if (x > 20.0f) return 1.0f;
    return 1.0f / (1.0f + expf(-x));
}
