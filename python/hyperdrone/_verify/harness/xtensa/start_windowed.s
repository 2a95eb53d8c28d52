# Start-up and board.h for qemu-xtensa, as a Linux process in the windowed convention.
	.literal_position
	.literal .Lmain, main

	.macro function name
	.global \name
	.p2align 2
\name:
	entry a1, 32
	.endm

# Linux takes the first argument in a6, and the next two where they already are.
	.macro system_call number
	mov a6, a2
	movi a2, \number
	syscall
	.endm

	.text
	.global _start
	.p2align 2
_start:
	l32r a8, .Lmain
	callx4 a8
	mov a2, a6
	system_call 118

function board_open
	system_call 8 # O_RDONLY is 0 and O_WRONLY is 1
	retw

function board_read
	system_call 12
	retw

function board_write
	system_call 13
	retw

function board_start_counter
	retw

function board_ticks
	movi a2, 0
	retw

function board_stack
	movi a2, 0
	retw
