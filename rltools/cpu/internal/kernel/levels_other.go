//go:build !amd64 || purego

package kernel

// AVX2 returns nil: this build has no x86 assembly.
func AVX2() *Set[float32] { return nil }

// AVX512 returns nil: this build has no x86 assembly.
func AVX512() *Set[float32] { return nil }
