package memory

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// preferHugePages spares a large block most of its page faults and misses in the TLB.
func preferHugePages(block []byte) { _ = unix.Madvise(block, unix.MADV_HUGEPAGE) } // only advice

// eachPage visits the pages that some bytes touch. One that the system says nothing of counts as resident.
func eachPage(start uintptr, bytes int, visit func(address uintptr, size int, resident bool)) {
	size := uintptr(os.Getpagesize())
	var flags [4096]byte
	for at, end := start&^(size-1), start+uintptr(bytes); at < end; {
		pages := min(uintptr(len(flags)), (end-at+size-1)/size)
		_, _, failure := unix.Syscall(unix.SYS_MINCORE, at, pages*size, uintptr(unsafe.Pointer(&flags[0])))
		for _, flag := range flags[:pages] {
			visit(at, int(size), failure != 0 || flag&1 != 0)
			at += size
		}
	}
}

// absent returns how many of some bytes have no page yet.
func absent(start uintptr, bytes int) (missing int) {
	eachPage(start, bytes, func(_ uintptr, size int, resident bool) {
		if !resident {
			missing += size
		}
	})
	return missing
}
