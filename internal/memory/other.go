//go:build !linux

package memory

// Here available is all the memory there is, so every block counts in full.
func absent(_ uintptr, bytes int) int { return bytes }

func preferHugePages([]byte) {}

func releasePages([]byte) {}

func checkAddresses(int) (int, error) { return 0, nil }

func checkAddressesOfPieces(int) error { return nil }
