/* What the driver needs from the machine under it. The files are on the PC, also under QEMU. */
#include <stdint.h>

int board_open(const char *path, int for_writing);
int board_read(int file, void *data, unsigned bytes);
int board_write(int file, const void *data, unsigned bytes);

void board_start_counter(void);
uint32_t board_ticks(void);

/* The caller's stack pointer, or NULL where the memory below it may not be touched. */
uint32_t *board_stack(void);
