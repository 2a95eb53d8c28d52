#include <stddef.h>
#include <stdint.h>

/*
 * W and b of y = Wx + b. The columns are padded to an even number and cut into runs. The magnitudes of a
 * row's weights add up to less than 2^16 in each run, so no int16 input can overflow their sum.
 */
struct fixed_matrix {
    const int16_t *weights;     /* by run, then by block of four rows or single row, then by pair of columns */
    const int16_t *low_weights; /* NULL, or the low_bits that follow those */
    const int32_t *rows;        /* two words a row, for fixed_biased() */
    const uint8_t *columns;     /* NULL, or by how many bits each input is shifted down, and its weights up */
    size_t inputs, outputs, run;
    int16_t shift;              /* takes a run's sum to its share of the row's, which stays within 2^30 */
    int16_t low_bits;           /* unless 0, each input has 15 more bits too, and there are columns */
    int16_t most_top;           /* inputs that share a larger exponent are too coarse for the export's tolerance */
};

#if defined(__GNUC__)
#define FIXED_ALIGNED __attribute__((aligned(4))) /* for loading a pair at once */
#else
#define FIXED_ALIGNED
#endif
