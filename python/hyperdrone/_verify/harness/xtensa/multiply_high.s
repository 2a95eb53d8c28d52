# The ESP32s have mulsh and muluh, and none of QEMU's cores does. So this handles their exception, and keeps its own time
# out of board_ticks. Any other exception ends the run.
	.literal_position
	.literal .Lregisters, registers
	.literal .Lhidden, hidden_ticks

	.bss
	.p2align 2
registers:
	.space 64
	.global hidden_ticks
hidden_ticks:
	.space 4

	.macro each_register operation
	.irp n, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	\operation a\n, a0, 4 * \n
	.endr
	.endm

	.section .vectors, "ax"
	.global vectors
vectors:
	.org 0x300 # the kernel's exceptions
	wsr a0, excsave1
	l32r a0, .Lregisters
	each_register s32i
	rsr a2, excsave1
	s32i a2, a0, 0

	# The instruction's bytes are t0, rs and A2 or B2, where r = s * t.
	rsr a2, exccause
	bnez a2, .Lstop
	rsr a2, epc1
	l8ui a3, a2, 0
	l8ui a4, a2, 1
	l8ui a5, a2, 2
	addi a2, a2, 3
	wsr a2, epc1
	extui a2, a3, 0, 4
	bnez a2, .Lstop
	movi a2, 0x10
	or a2, a2, a5
	movi a6, 0xB2
	xor a2, a2, a6
	bnez a2, .Lstop
	srli a3, a3, 4
	addx4 a3, a3, a0
	l32i a3, a3, 0
	extui a2, a4, 0, 4
	addx4 a2, a2, a0
	l32i a2, a2, 0

	# a6 becomes the unsigned high half of a2 * a3.
	extui a7, a2, 16, 16
	extui a8, a3, 16, 16
	mul16u a9, a2, a3
	extui a9, a9, 16, 16
	mul16u a10, a7, a3
	add a9, a9, a10
	extui a10, a9, 0, 16
	mul16u a11, a2, a8
	add a10, a10, a11
	mul16u a6, a7, a8
	extui a9, a9, 16, 16
	add a6, a6, a9
	extui a10, a10, 16, 16
	add a6, a6, a10

	# The signed one lacks the other factor for each that is negative.
	srai a7, a2, 31
	and a7, a7, a3
	srai a8, a3, 31
	and a8, a8, a2
	add a7, a7, a8
	extui a5, a5, 4, 1
	mull a7, a7, a5
	sub a6, a6, a7
	srli a4, a4, 4
	addx4 a4, a4, a0
	s32i a6, a4, 0

	# The handler has no branch that is taken, and is padded to 100 instructions, which are a whole number of ticks.
	.rept 14
	nop
	.endr
	l32r a2, .Lhidden
	l32i a3, a2, 0
	addmi a3, a3, 256
	s32i a3, a2, 0
	each_register l32i
	l32i a0, a0, 0
	rfe

.Lstop:
	movi a2, 1
	movi a3, 3
	.byte 0x00, 0x51, 0x00 # simcall
