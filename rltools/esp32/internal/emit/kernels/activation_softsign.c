#include "clamp.c"

/* The clamp keeps the reciprocal that -ffast-math may take from underflowing. */
static float activation_softsign(float x)
{
    const float c = clamp(x, 1e9f);
    return c / (1.0f + (c < 0.0f ? -c : c));
}
