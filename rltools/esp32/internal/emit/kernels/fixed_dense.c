#include "fixed_finish.c"
#include "fixed_sums.c"

/* y = Wx + b, followed by a ReLU if relu is set. Returns 0 for an input or a result that is out of range. */
static inline int fixed_dense(float *y, const float *x, const struct fixed_matrix *m, int relu, int32_t *sums, int16_t *q)
{
    const int32_t top = fixed_sums(sums, q, x, m);
    return top <= m->most_top && fixed_finish(y, sums, top, m, relu);
}
