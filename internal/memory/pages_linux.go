package memory

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const hugePage = 2 << 20

// preferHugePages avoids most of a large block's page faults and TLB misses. It is only advice.
func preferHugePages(block []byte) {
	first := int(-uintptr(unsafe.Pointer(&block[0])) % hugePage)
	end := first + (len(block)-first)&^(hugePage-1)
	_ = unix.Madvise(block[first:end], unix.MADV_HUGEPAGE)
	if limited() {
		// A huge page across either end would hide free pages from largestHole.
		_ = unix.Madvise(block[first%os.Getpagesize():first], unix.MADV_NOHUGEPAGE)
		_ = unix.Madvise(block[end:], unix.MADV_NOHUGEPAGE)
	}
}

// releasePages drops the huge pages that lie wholly within part. It is only advice.
func releasePages(part []byte) {
	if first := int(-uintptr(unsafe.Pointer(unsafe.SliceData(part))) % hugePage); len(part)-first >= hugePage {
		_ = unix.Madvise(part[first:][:(len(part)-first)&^(hugePage-1)], unix.MADV_DONTNEED)
	}
}

// eachPage visits the pages that some bytes touch. A page whose status is unknown counts as resident.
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
