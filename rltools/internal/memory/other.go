//go:build !linux && !darwin

package memory

// Other systems are not asked: only requests beyond a tebibyte are refused.

func physical() uint64 { return 1 << 40 }

func probe(int) error { return nil }
