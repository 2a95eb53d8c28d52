package esp32

const kibibyte, mebibyte = 1 << 10, 1 << 20

// chip is the most that a target can give one model. Zeros mean no limit.
type chip struct {
	name       string
	ram, flash int
}

// chips starts with the default. Espressif's flash is external, and most modules have 4 MiB. The ESP32
// has 520 KiB of RAM, but static data may take only 160. The Cortex-M4F is the Crazyflie's STM32F405,
// without its core-coupled memory.
var chips = []chip{
	{"esp32", 160 * kibibyte, 4 * mebibyte},
	{"esp32s2", 320 * kibibyte, 4 * mebibyte},
	{"esp32s3", 512 * kibibyte, 4 * mebibyte},
	{"esp32c3", 400 * kibibyte, 4 * mebibyte},
	{"esp32c6", 512 * kibibyte, 4 * mebibyte},
	{"esp32p4", 768 * kibibyte, 4 * mebibyte},
	{"cortex-m4f", 128 * kibibyte, 1 * mebibyte},
	{"generic", 0, 0},
}

func chipNames() (names []string) {
	for _, c := range chips {
		names = append(names, c.name)
	}
	return names
}
