/* The part of the C library that ../runtime.c supplies. */
#pragma once

#include <stddef.h>

void *memcpy(void *to, const void *from, size_t bytes);
void *memset(void *to, int value, size_t bytes);

/* Freestanding code would otherwise pay for a call where a board's compiler moves a register. */
#define memcpy(to, from, bytes) __builtin_memcpy(to, from, bytes)
