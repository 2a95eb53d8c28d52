/*
 * What the assembly clobbers. Not every Clang can name these registers; it needs no list, since a
 * caller saves them all and the functions that hold the assembly are not inlined.
 */
#if defined(__clang__)
#define FLOAT_REGISTERS
#else
#define FLOAT_REGISTERS "f0", "f1", "f2", "f3", "f4", "f5", "f6", "f7", "f8", "f9", "f10", "f11", "f12",
#endif
