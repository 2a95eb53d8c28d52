#include "fixed_gate.c"

/* 2 sigmoid(2x) - 1, at the exponent of a fraction. */
static inline struct fixed_number fixed_tanh(struct fixed_number x, const struct fixed_tail *tail)
{
    x.exponent++;
    const int32_t gate = fixed_gate(x, tail);
    const struct fixed_number y = {gate - (FIXED_ONE - gate), 127};
    return y;
}
