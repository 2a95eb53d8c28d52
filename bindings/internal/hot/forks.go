package hot

// A file with exported functions may not define a C variable, so this one is apart from fork.go.

/*
#include "hot.h"

uint64_t hyperdrone_forks;
*/
import "C"

import (
	"sync/atomic"
	"unsafe"

	"hyperdrone/internal/inherit"
)

func init() { inherit.Forks = (*atomic.Uint64)(unsafe.Pointer(&C.hyperdrone_forks)) }
