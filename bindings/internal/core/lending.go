package core

import (
	"unsafe"

	"hyperdrone/bindings/internal/bridge"
	"hyperdrone/internal/memory"
)

// lent is memory that Python owns, and keeps in place until the call returns.
type lent struct {
	Address uintptr `json:"address"`
	Size    int     `json:"size"`
}

func (l lent) start() unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&l.Address)) }

func (l lent) bytes() []byte { return unsafe.Slice((*byte)(l.start()), l.Size) }

func (l lent) float32s() []float32 { return unsafe.Slice((*float32)(l.start()), l.Size/4) }

func (l lent) bools() []bool { return unsafe.Slice((*bool)(l.start()), l.Size) }

// at returns Python's memory as a slice, for calls that are too frequent for JSON. The address 0 gives nil.
func at[T any](address, count int64) []T {
	if address == 0 {
		return nil
	}
	return unsafe.Slice((*T)(lent{Address: uintptr(address)}.start()), count)
}

// CheckWritable returns an error if the system lacks the memory to back a new array.
func CheckWritable(address, size int64) (_ bool, err error) {
	defer bridge.Guard(&err)
	return true, memory.CheckWritable(lent{uintptr(address), int(size)}.bytes())
}

// filler writes what fits into room and counts the rest, so that Python can retry with a larger buffer.
type filler struct {
	room []byte
	size int
}

func (f *filler) Write(data []byte) (int, error) {
	copy(f.room[min(f.size, len(f.room)):], data)
	f.size += len(data)
	return len(data), nil
}
