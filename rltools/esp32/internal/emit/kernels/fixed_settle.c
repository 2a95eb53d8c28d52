/*
 * Makes GCC for RISC-V finish a value here. Otherwise it loads so far ahead that it runs out of registers,
 * misses products that one instruction can do, and turns loops into calls of memset or memcpy.
 */
#if defined(__GNUC__) && defined(__riscv)
#define FIXED_SETTLE(x) __asm__ volatile("" : "+r"(x))
#else
#define FIXED_SETTLE(x) (void)0
#endif
