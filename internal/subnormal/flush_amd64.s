//go:build !purego

#include "textflag.h"

// func vendor() uint32
TEXT ·vendor(SB), NOSPLIT, $0-4
	XORL AX, AX
	CPUID
	MOVL BX, ret+0(FP)
	RET

// func getMode() Mode
TEXT ·getMode(SB), NOSPLIT, $0-4
	STMXCSR ret+0(FP)
	RET

// func setMode(m Mode)
TEXT ·setMode(SB), NOSPLIT, $0-4
	LDMXCSR m+0(FP)
	RET
