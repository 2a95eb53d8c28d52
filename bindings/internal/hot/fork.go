package hot

// #include "hot.h"
import "C"

import "hyperdrone/bindings/internal/bridge"

//export hyperdrone_inherit
func hyperdrone_inherit(distance C.intptr_t, torn C.int) *C.char { //nolint:revive // a C name
	return text(bridge.Inherit(int(distance), torn != 0))
}
