/*
 * Runs an export's self-test, then one step for each row of inputs.bin, and writes results.bin.
 * The command line includes the export's header and defines the DRIVEN__ names.
 */
#include "board.h"

enum { PAINTED_WORDS = 1024 };
#define PAINT 0xC5A3E1D7u

typedef struct {
    int32_t code;
    uint32_t ticks, stack_bytes;
} call_t;

static DRIVEN__STATE_T state;
static float input[DRIVEN__INPUT_SIZE], output[DRIVEN__OUTPUT_SIZE];

/* All ones is NaN as a float, so whatever is read before it is written shows. */
static void spoil(void *data, unsigned bytes)
{
    for (volatile unsigned char *at = data; bytes > 0; bytes--) *at++ = 0xFF;
}

/* A macro, because a function's own frame would be in the painted stack. */
#define MEASURE(call, expression)                                                        \
    do {                                                                                 \
        volatile uint32_t *const top = board_stack();                                    \
        int depth = top ? PAINTED_WORDS : 0;                                             \
        for (int i = 1; i <= depth; i++) top[-i] = PAINT;                                \
        const uint32_t start = board_ticks();                                            \
        (call).code = (expression);                                                      \
        (call).ticks = board_ticks() - start;                                            \
        while (depth > 0 && top[-depth] == PAINT) depth--;                               \
        (call).stack_bytes = 4u * (uint32_t)depth;                                       \
    } while (0)

int main(void)
{
    const int inputs = board_open("inputs.bin", 0), results = board_open("results.bin", 1);
    if (inputs < 0 || results < 0) return 1;
    board_start_counter();

    call_t call;
    MEASURE(call, 0);
    const uint32_t head[2] = {sizeof state, call.ticks};
    board_write(results, head, sizeof head);

    spoil(&state, sizeof state);
    MEASURE(call, DRIVEN__SELF_TEST(&state));
    board_write(results, &call, sizeof call);

    spoil(&state, sizeof state);
    DRIVEN__RESET(&state);
    while (board_read(inputs, input, sizeof input) == (int)sizeof input) {
        spoil(output, sizeof output);
        MEASURE(call, DRIVEN__STEP(&state, input, output));
        board_write(results, &call, sizeof call);
        board_write(results, output, sizeof output);
    }
    return 0;
}
