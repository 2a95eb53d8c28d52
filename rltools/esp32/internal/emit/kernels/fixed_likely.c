/* Marks the usual case, which the compiler then lays out without a jump. */
#if defined(__GNUC__)
#define FIXED_LIKELY(condition) __builtin_expect(condition, 1)
#else
#define FIXED_LIKELY(condition) (condition)
#endif
