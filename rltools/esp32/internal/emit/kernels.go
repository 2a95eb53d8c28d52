package emit

import (
	"embed"
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// Each file defines the static function or the struct that it is named after and includes the files that it
// calls. No name may end as the header's names do, in _reset, _step, _peek, _input_buffer, _self_test or _state_t.
//
//go:embed kernels/*.c
var kernelFiles embed.FS

// Kernels collects the kernels that a program uses, each after those that it calls.
type Kernels struct {
	names             []string
	Sources, Includes []string
	// noAssembly is the macro that turns NAME_xtensa.c and NAME_arm.c back into NAME.c.
	noAssembly string
	// xtensa says that the chip has the instructions of NAME_xtensa.c.
	xtensa bool
}

// Use adds a kernel and returns its name.
func (k *Kernels) Use(name string) string {
	if slices.Contains(k.names, name) {
		return name
	}
	k.names = append(k.names, name)
	source := k.read(name)
	if _, err := fs.Stat(kernelFiles, "kernels/"+name+"_xtensa.c"); err == nil && k.xtensa {
		source = fmt.Sprintf("#if defined(__XTENSA__) && !defined(__XTENSA_SOFT_FLOAT__) && !defined(%s)\n%s\n#else\n%s\n#endif",
			k.noAssembly, k.read(name+"_xtensa"), source)
	}
	if _, err := fs.Stat(kernelFiles, "kernels/"+name+"_arm.c"); err == nil {
		source = fmt.Sprintf("#if defined(__GNUC__) && defined(__thumb2__) && defined(__ARM_FEATURE_DSP) && defined(__ARMEL__) && !defined(%s)\n%s\n#else\n%s\n#endif",
			k.noAssembly, k.read(name+"_arm"), source)
	}
	k.Sources = append(k.Sources, source)
	return name
}

// read returns a file without its includes, which it adds.
func (k *Kernels) read(name string) string {
	text, err := kernelFiles.ReadFile("kernels/" + name + ".c")
	if err != nil {
		panic(err)
	}
	var body []string
	for line := range strings.Lines(string(text)) {
		line = strings.TrimRight(line, "\r\n") // a checkout may have either line ending
		if file, ok := strings.CutPrefix(line, `#include "`); ok {
			k.Use(strings.TrimSuffix(file, `.c"`))
		} else if strings.HasPrefix(line, "#include <") {
			k.Includes = append(k.Includes, line)
		} else {
			body = append(body, line)
		}
	}
	return strings.TrimSpace(strings.Join(body, "\n"))
}

// Call adds a kernel and returns an expression that calls it.
func (k *Kernels) Call(name string, args ...any) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = fmt.Sprint(arg)
	}
	return k.Use(name) + "(" + strings.Join(words, ", ") + ")"
}
