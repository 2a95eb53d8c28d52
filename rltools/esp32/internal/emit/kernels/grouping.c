#include <stddef.h>

/* What a grouped or dilated convolution adds to its window. */
struct grouping {
    size_t groups, inputs, outputs; /* the last two count the channels of one group */
    size_t down, across;            /* the dilation */
};
