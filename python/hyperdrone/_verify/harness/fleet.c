/*
 * Steps one state for each of many drones: fleet SOCKET DRONES. It sends the self-test's code, then answers each
 * block of inputs with a block of outputs. The command line includes the export's header and defines the DRIVEN__ names.
 */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    if (argc != 3) return 1;
    FILE *const in = fdopen(atoi(argv[1]), "rb"), *const out = fdopen(atoi(argv[1]), "wb");
    const size_t drones = strtoul(argv[2], NULL, 10);
    DRIVEN__STATE_T *const states = aligned_alloc(_Alignof(DRIVEN__STATE_T), drones * sizeof *states);
    float(*const inputs)[DRIVEN__INPUT_SIZE] = calloc(drones, sizeof *inputs);
    float(*const outputs)[DRIVEN__OUTPUT_SIZE] = calloc(drones, sizeof *outputs);
    if (!in || !out || !states || !inputs || !outputs) {
        perror("cannot start");
        return 1;
    }

    const int32_t code = DRIVEN__SELF_TEST(states);
    fwrite(&code, sizeof code, 1, out);
    for (size_t i = 0; i < drones; i++) DRIVEN__RESET(&states[i]);

    while (fflush(out) == 0 && fread(inputs, sizeof *inputs, drones, in) == drones) {
        for (size_t i = 0; i < drones; i++) {
            /* A step that fails loses its drone. */
            if (DRIVEN__STEP(&states[i], inputs[i], outputs[i]) != 0) outputs[i][0] = NAN;
        }
        fwrite(outputs, sizeof *outputs, drones, out);
    }
    return 0;
}
