//go:build linux || darwin

package memory

import "golang.org/x/sys/unix"

// probe asks the system for memory and gives it back untouched.
func probe(bytes int) error {
	block, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return err
	}
	return unix.Munmap(block)
}
