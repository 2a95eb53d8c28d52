#include "fixed_gate.c"
#include "fixed_matrix.c"

/* The constants of a recurrent layer. */
struct fixed_cell { const struct fixed_matrix *input, *hidden; struct fixed_tail tail; };
