package core

import "unsafe"

// lent is Python's memory, which stays in place until the call returns.
type lent struct {
	Address uintptr `json:"address"`
	Size    int     `json:"size"`
}

func (l lent) start() unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&l.Address)) }

func (l lent) bytes() []byte { return unsafe.Slice((*byte)(l.start()), l.Size) }

func (l lent) float32s() []float32 { return unsafe.Slice((*float32)(l.start()), l.Size/4) }

// filler writes what fits into room and counts the rest, so that Python can come back with more.
type filler struct {
	room []byte
	size int
}

func (f *filler) Write(data []byte) (int, error) {
	copy(f.room[min(f.size, len(f.room)):], data)
	f.size += len(data)
	return len(data), nil
}
