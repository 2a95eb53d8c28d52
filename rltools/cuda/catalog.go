package cuda

import (
	"embed"
	"io/fs"
	"strings"
	"sync"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cuda/internal/driver"
)

//go:embed ptx/*.ptx
var ptxFiles embed.FS

// entry is a kernel as its PTX declares it.
type entry struct {
	name, file string
	id         int    // counts from 0
	doubles    []bool // for each parameter
}

// catalog returns every kernel by its name.
var catalog = sync.OnceValue(func() map[string]*entry {
	entries := map[string]*entry{}
	files, _ := fs.Glob(ptxFiles, "ptx/*.ptx") // The pattern is valid.
	for _, file := range files {
		for _, text := range strings.Split(readPTX(file), ".entry ")[1:] {
			name, text, _ := strings.Cut(text, "(")
			parameters, _, _ := strings.Cut(text, ")")
			e := &entry{name: strings.Clone(name), file: file, id: len(entries)}
			for _, parameter := range strings.Split(parameters, ".param ")[1:] {
				e.doubles = append(e.doubles, strings.HasPrefix(parameter, ".f64"))
			}
			entries[e.name] = e
		}
	}
	return entries
})

func readPTX(file string) string {
	text, _ := ptxFiles.ReadFile(file) // It is embedded.
	return string(text)
}

func (e *entry) check(args []arg) error {
	if len(args) != len(e.doubles) {
		return fault.New(rltools.ErrInternal, "kernel %s takes %d arguments, got %d", e.name, len(e.doubles), len(args))
	}
	for i, a := range args {
		if a.double != e.doubles[i] {
			return fault.New(rltools.ErrInternal, "kernel %s: argument %d confuses a double with an integer or a pointer", e.name, i)
		}
	}
	return nil
}

// loaded returns a kernel's handle. The driver compiles a file when its first kernel is needed.
func (g *gpu) loaded(e *entry) (driver.Kernel, error) {
	if k := g.kernels[e.id].Load(); k != nil {
		return k, nil
	}
	g.loading.Lock()
	defer g.loading.Unlock()
	err := g.within(func() (err error) {
		module := g.modules[e.file]
		if module == nil {
			if module, err = g.context.Load(readPTX(e.file)); err != nil {
				return err
			}
			g.modules[e.file] = module
		}
		k, err := module.Kernel(e.name)
		if err == nil {
			g.kernels[e.id].Store(k)
		}
		return err
	})
	return g.kernels[e.id].Load(), err
}
