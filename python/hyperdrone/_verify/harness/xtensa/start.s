# Start-up and board.h for qemu-system-xtensa -M sim, in the call0 convention.
	.literal_position
	.literal .Lstack, __stack
	.literal .Lmain, main
	.literal .Lvectors, vectors
	.literal .Lhidden, hidden_ticks

	.macro function name
	.global \name
	.p2align 2
\name:
	.endm

# Takes its arguments in a3 to a5.
	.macro simulator_call number
	movi a2, \number
	.byte 0x00, 0x51, 0x00 # simcall
	.endm

	.text
function _start
	movi a2, 0
	wsr a2, ps
	movi a2, 255
	wsr a2, cpenable
	l32r a2, .Lvectors
	wsr a2, vecbase
	rsync
	l32r a1, .Lstack
	l32r a8, .Lmain
	callx0 a8
	mov a3, a2
	simulator_call 1

function board_open
	mov a4, a3 # O_RDONLY is 0 and O_WRONLY is 1
	mov a3, a2
	movi a5, 0
	simulator_call 5
	ret

function board_read
	mov a5, a4
	mov a4, a3
	mov a3, a2
	simulator_call 3
	ret

function board_write
	mov a5, a4
	mov a4, a3
	mov a3, a2
	simulator_call 4
	ret

function board_start_counter
	ret

function board_ticks
	rsr a2, ccount
	l32r a3, .Lhidden
	l32i a3, a3, 0
	sub a2, a2, a3
	ret

function board_stack
	mov a2, a1
	ret
