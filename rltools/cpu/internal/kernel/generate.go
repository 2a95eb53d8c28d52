package kernel

//go:generate go run -C _gen . -level avx2
//go:generate go run -C _gen . -level avx512
//go:generate go run -C _gen ./neon
