/*
 * The method that RLtools uses on the ESP32: one output row at a time, the dot product unrolled by
 * four, then bias and activation. Unlike an export, it checks nothing.
 */
#include "baseline.h"

#include "weights.h" /* written by the benchmark; row-major */

static void dense(float *y, const float *x, const float *w, const float *b, int inputs, int outputs, int relu)
{
    for (int row = 0; row < outputs; row++, w += inputs) {
        float sum = 0;
        int i = 0;
        for (; i + 4 <= inputs; i += 4) {
            sum += w[i] * x[i];
            sum += w[i + 1] * x[i + 1];
            sum += w[i + 2] * x[i + 2];
            sum += w[i + 3] * x[i + 3];
        }
        for (; i < inputs; i++) sum += w[i] * x[i];
        sum += b[row];
        y[row] = relu && sum < 0 ? 0 : sum;
    }
}

int baseline_step(baseline_state_t *state, const float *input, float *output)
{
    dense(state->first, input, weights_0, biases_0, BASELINE_INPUT_SIZE, BASELINE_HIDDEN_SIZE, 1);
    dense(state->second, state->first, weights_1, biases_1, BASELINE_HIDDEN_SIZE, BASELINE_HIDDEN_SIZE, 1);
    dense(output, state->second, weights_2, biases_2, BASELINE_HIDDEN_SIZE, BASELINE_OUTPUT_SIZE, 0);
    return 0;
}

void baseline_reset(baseline_state_t *state) { (void)state; }

int baseline_self_test(baseline_state_t *state)
{
    (void)state;
    return 0;
}
