package esp32

import (
	"regexp"
	"slices"
	"strings"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

const maxNameLength = 64

// An underscore at either end, or two in a row, would give identifiers that C or C++ reserves.
var identifier = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*$`)

var keywords = strings.Fields(`
	alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
	char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
	constinit continue decltype default delete do double dynamic_cast else enum explicit export extern
	false float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr
	operator or or_eq private protected public register reinterpret_cast requires restrict return
	short signed sizeof static static_assert static_cast struct switch template this thread_local
	throw true try typedef typeid typename typeof typeof_unqual union unsigned using virtual void
	volatile wchar_t while xor xor_eq`)

// NAME.h goes on the include path, where it would hide any of these: the headers of ISO C and
// POSIX, those that C libraries include in turn, and those that every sketch or component includes.
var systemHeaders = strings.Fields(`
	assert complex ctype errno fenv float inttypes iso646 limits locale math setjmp signal stdalign
	stdarg stdatomic stdbit stdbool stdckdint stdcountof stddef stdint stdio stdlib stdnoreturn string
	tgmath threads time uchar wchar wctype
	aio cpio dirent dlfcn endian fcntl fmtmsg fnmatch ftw glob grp iconv langinfo libgen libintl
	monetary mqueue ndbm netdb nl_types poll pthread pwd regex sched search semaphore spawn strings
	stropts syslog tar termios ulimit unistd utime utmpx wordexp
	alloca byteswap cxxabi elf err error fastmath features getopt ieeefp malloc memory newlib paths
	picolibc reent syscall syslimits ucontext unwind values xlocale
	arduino freertos sdkconfig`)

// Windows opens a device for these names, whatever their extension.
var deviceFile = regexp.MustCompile(`^(con|prn|aux|nul|com[0-9]|lpt[0-9])$`)

func checkName(name string) error {
	lower := strings.ToLower(name) // some file systems ignore case
	switch {
	case len(name) > maxNameLength || !identifier.MatchString(name):
		return fault.New(rltools.ErrArgument, "name %q: expected a C identifier of at most %d ASCII letters and digits "+
			"that starts with a letter, with only single underscores between them", name, maxNameLength)
	case slices.Contains(keywords, name):
		return fault.New(rltools.ErrArgument, "name %q is a keyword of C or C++; choose another", name)
	case slices.Contains(systemHeaders, lower):
		return fault.New(rltools.ErrArgument, "name %q: %s.h would hide a system header; choose another", name, name)
	case deviceFile.MatchString(lower):
		return fault.New(rltools.ErrArgument, "name %q cannot name a file on Windows; choose another", name)
	}
	return nil
}
