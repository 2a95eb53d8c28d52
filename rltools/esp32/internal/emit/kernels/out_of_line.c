/* Keeps a function's locals out of its caller's frame, where they would deepen every other call. */
#if defined(__GNUC__)
#define OUT_OF_LINE __attribute__((noinline))
#else
#define OUT_OF_LINE
#endif
