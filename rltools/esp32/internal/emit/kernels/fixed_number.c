#include <stdint.h>

/* value * 2^(exponent - 157), where |value| <= 2^31 - 2. The offset lets a float keep its exponent field. */
struct fixed_number { int32_t value, exponent; };

#define FIXED_SIGN 0x80000000u
#define FIXED_ONE 0x40000000 /* of a fraction */
