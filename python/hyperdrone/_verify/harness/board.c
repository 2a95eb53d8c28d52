/* The board for the PC, and for RISC-V and Cortex-M, where picolibc reaches files by semihosting. */
#include "board.h"

#include <fcntl.h>
#include <stddef.h>
#include <unistd.h>

int board_open(const char *path, int for_writing)
{
    return open(path, for_writing ? O_WRONLY | O_TRUNC : O_RDONLY);
}

int board_read(int file, void *data, unsigned bytes) { return (int)read(file, data, bytes); }
int board_write(int file, const void *data, unsigned bytes) { return (int)write(file, data, bytes); }

#if defined(__PICOLIBC__) && defined(__riscv)

void board_start_counter(void) {}

uint32_t board_ticks(void)
{
    uint32_t retired;
    /* csrr minstret, which the assembler accepts by name only with Zicsr in -march */
    __asm__ volatile(".insn i 0x73, 2, %0, x0, -1278" : "=r"(retired));
    return retired;
}

__attribute__((naked)) uint32_t *board_stack(void) { __asm__("mv a0, sp; ret"); }

#elif defined(__PICOLIBC__) && defined(__arm__)

/* The MPS2's first timer, which counts down. */
static volatile struct { uint32_t control, value, reload; } *const timer = (void *)0x40000000;

void board_start_counter(void)
{
    timer->reload = UINT32_MAX;
    timer->value = UINT32_MAX;
    timer->control = 1;
}

uint32_t board_ticks(void) { return ~timer->value; }

__attribute__((naked)) uint32_t *board_stack(void) { __asm__("mov r0, sp; bx lr"); }

#else

void board_start_counter(void) {}
uint32_t board_ticks(void) { return 0; }
uint32_t *board_stack(void) { return NULL; }

#endif
