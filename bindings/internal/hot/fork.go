package hot

// #include "hot.h"
import "C"

import (
	"hyperdrone/bindings/internal/bridge"
	"hyperdrone/internal/engine"
)

//export hyperdrone_inherit
func hyperdrone_inherit(distance C.intptr_t, torn C.int, forks, line C.uint64_t) *C.char { //nolint:revive // a C name
	return text(bridge.Inherit(int(distance), torn != 0, engine.Birth{Forks: uint64(forks), Line: uint64(line)}))
}
