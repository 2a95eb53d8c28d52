/* The MLP 13-64-64-4 behind an export's interface, so that one driver measures both. */
#ifndef BASELINE_H
#define BASELINE_H

#define BASELINE_INPUT_SIZE  13
#define BASELINE_HIDDEN_SIZE 64
#define BASELINE_OUTPUT_SIZE 4

typedef struct {
    float first[BASELINE_HIDDEN_SIZE], second[BASELINE_HIDDEN_SIZE];
} baseline_state_t;

void baseline_reset(baseline_state_t *state);
int baseline_step(baseline_state_t *state, const float *input, float *output);
int baseline_self_test(baseline_state_t *state);

#endif
