#include <stddef.h>

/* An output cell reads (1 - share) of input cell before and share of input cell after. */
struct blend { size_t before, after; float share; };

/*
 * Output o lies at (o + 1/2) inputs / outputs - 1/2, clamped to the image. That position, plus one, is
 * kept as whole + part / (2 outputs), which neither rounds nor overflows.
 */
struct position { size_t whole, part; };

/* at starts as {0, inputs + outputs}, and moves on by one output with each call. */
static struct blend next_blend(struct position *at, size_t inputs, size_t outputs)
{
    const size_t unit = 2 * outputs, whole = at->whole + at->part / unit, part = at->part % unit;
    struct blend blend;
    blend.before = whole > 0 ? whole - 1 : 0;
    blend.after = whole < inputs ? whole : inputs - 1;
    blend.share = blend.before == blend.after ? 0.0f : (float)part / (float)unit;
    at->whole = whole;
    at->part = part + 2 * inputs;
    return blend;
}
