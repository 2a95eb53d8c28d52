package hot

// A file with exported functions may not define a C variable, so this file is separate from fork.go.

/*
#include "hot.h"

uint64_t *hyperdrone_forks;
*/
import "C"

import (
	"unsafe"

	"hyperdrone/internal/engine"
)

func init() { C.hyperdrone_forks = (*C.uint64_t)(unsafe.Pointer(&engine.Forks)) }
