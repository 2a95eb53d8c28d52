#include <stdint.h>

/*
 * A turn computes one row of one stage. Its fields count rows of the buffers: keep rows first move up by drop, the
 * new one goes to y, and its inputs start at x and other_x. window picks one of the stage's windows.
 */
enum { strip_stage, strip_drop, strip_keep, strip_y, strip_x, strip_other_x, strip_window, strip_fields };
