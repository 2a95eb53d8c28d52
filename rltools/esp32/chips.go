package esp32

import (
	"fmt"
	"slices"
)

const kibibyte, mebibyte = 1 << 10, 1 << 20

// chip is the most that a target can give one model. Zeros mean no limit.
type chip struct {
	name string
	// ram is the largest region that the linker fills with static data: a state cannot span two.
	ram, flash int
	// systemRAM is the part of ram that the least firmware takes for itself.
	systemRAM int
	// flashCondition says what a build needs in order to hold that many bytes, or "" if its defaults do.
	flashCondition func(c chip, bytes int) string
}

// chips starts with the default. The RAM is from ESP-IDF's memory.ld.in and PX4's script.ld, and
// docs/firmware.md derives it. Espressif's flash is external, and most modules have 4 MiB.
var chips = []chip{
	{"esp32", 160 * kibibyte, 4 * mebibyte, 0, partitionCondition}, // ESP-IDF's data fits in the region's other 16 KiB
	{"esp32s2", 168 * kibibyte, 4 * mebibyte, 64 * kibibyte, partitionCondition},
	{"esp32s3", 333 * kibibyte, 4 * mebibyte, 64 * kibibyte, partitionCondition},
	{"esp32c3", 313 * kibibyte, 4 * mebibyte, 64 * kibibyte, partitionCondition},
	{"esp32c6", 441 * kibibyte, 4 * mebibyte, 64 * kibibyte, partitionCondition},
	{"esp32p4", 384 * kibibyte, 4 * mebibyte, 0, partitionCondition}, // ESP-IDF lies in another region
	{"cortex-m4f", 128 * kibibyte, 1 * mebibyte, 4 * kibibyte, codeCondition},
	{"cortex-m7", 368 * kibibyte, 1920 * kibibyte, 64 * kibibyte, px4Condition},
	{name: "generic"},
}

const (
	// codeBytes allows for an export's code and what it needs from libm.
	codeBytes = 32 * kibibyte
	// idfBytes allows for that and for ESP-IDF without a radio, whose hello_world takes up to 215 KiB.
	idfBytes = 256 * kibibyte
	// ESP-IDF's default app partition, where it starts, and the size of a flash page.
	defaultPartition, partitionOffset, flashPage = 1 * mebibyte, 64 * kibibyte, 64 * kibibyte
)

func chipNames() (names []string) {
	for _, c := range chips {
		names = append(names, c.name)
	}
	return names
}

func chipFor(target, vehicle string) chip {
	if vehicle == crazyflieVehicle {
		return crazyflieRoom
	}
	return chips[slices.Index(chipNames(), target)]
}

// conditions lists what a build with default settings lacks for a model within the chip's limits.
func (c chip) conditions(flash, ram int) []string {
	conditions := []string{}
	if c.flash == 0 {
		return conditions
	}
	if condition := c.flashCondition(c, flash); condition != "" {
		conditions = append(conditions, condition)
	}
	if left := c.ram - ram; left < c.systemRAM {
		conditions = append(conditions, fmt.Sprintf("The rest of the firmware must fit in %s B of static RAM, and usually takes up to %d KiB. "+
			"If it does not link, shrink the model or allocate its state on the heap.", grouped(left), c.systemRAM/kibibyte))
	}
	return conditions
}

func partitionCondition(_ chip, bytes int) string {
	partition := (bytes + idfBytes + flashPage - 1) / flashPage * flashPage
	if partition <= defaultPartition {
		return ""
	}
	module := 2 * mebibyte
	for module < partitionOffset+partition {
		module *= 2
	}
	return fmt.Sprintf("The default 1 MB app partition is too small, with %d KiB for ESP-IDF and the code. In idf.py menuconfig, "+
		"choose a custom partition table with an app partition of at least %dK, and a flash size of at least %d MB.",
		idfBytes/kibibyte, partition/kibibyte, module/mebibyte)
}

func codeCondition(c chip, bytes int) string {
	if bytes+codeBytes <= c.flash {
		return ""
	}
	return fmt.Sprintf("The code must fit in %s B of flash, and may take %d KiB. If it does not link, shrink the model.",
		grouped(c.flash-bytes), codeBytes/kibibyte)
}

// px4Condition holds for any model, since PX4's default builds can fill the flash to the last kilobyte.
func px4Condition(_ chip, bytes int) string {
	return fmt.Sprintf("The firmware must leave about %s KiB of flash free, code included. PX4's default builds may not: "+
		"turn off modules that you do not use.", grouped((bytes+codeBytes+kibibyte-1)/kibibyte))
}
