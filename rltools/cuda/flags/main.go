// Command flags prepares a build with the tag cuda on a machine that has no CUDA toolkit:
//
//	eval "$(go run hyperdrone/rltools/cuda/flags)"
//	go build -tags cuda
//
// gorgonia.org/cu includes cuda.h and links libcuda. This command derives the header from the copy
// in that module, writes an empty archive for the library, and prints the shell commands that point
// cgo at both. They go to the folder given as an argument, or else to the user's cache.
package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const module = "gorgonia.org/cu"

// The module's header is preprocessed: it starts with one machine's C library, and has lost its macros.
const (
	firstLine = "typedef uint32_t cuuint32_t;"
	prologue  = "#pragma once\n#include <stdint.h>\n#include <stdlib.h>\n"
	epilogue  = `
#define CU_TRSF_READ_AS_INTEGER 0x01
#define CU_TRSF_NORMALIZED_COORDINATES 0x02
CUresult cuGraphInstantiateWithFlags(CUgraphExec *exec, CUgraph graph, unsigned long long flags);
`
)

const emptyArchive = "!<arch>\n"

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "flags:", err)
		os.Exit(1)
	}
}

func run(args []string, out io.Writer) error {
	root, err := chooseRoot(args)
	if err != nil {
		return err
	}
	header, err := deriveHeader()
	if err != nil {
		return err
	}
	// Go's build cache sees the flags but not the header, so the path includes a hash of it.
	sum := sha256.Sum256([]byte(header))
	folder := filepath.Join(root, fmt.Sprintf("cuda-%x", sum[:6]))
	if err := errors.Join(write(folder, "cuda.h", header), write(folder, "libcuda.a", emptyArchive)); err != nil {
		return err
	}
	return errors.Join(export(out, "CGO_CPPFLAGS", "-I"+folder), export(out, "CGO_LDFLAGS", "-L"+folder))
}

func chooseRoot(args []string) (string, error) {
	if len(args) > 1 || len(args) == 1 && strings.HasPrefix(args[0], "-") {
		return "", errors.New("expected no argument, or a folder")
	}
	if len(args) == 1 {
		return filepath.Abs(args[0])
	}
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "hyperdrone"), err
}

func deriveHeader() (string, error) {
	download := exec.Command("go", "mod", "download", "-json", module)
	download.Stderr = os.Stderr
	report, err := download.Output()
	var found struct{ Dir, Error string }
	if err := errors.Join(err, json.Unmarshal(report, &found)); err != nil {
		return "", fmt.Errorf("cannot download %s: %s %w", module, found.Error, err)
	}
	path := filepath.Join(found.Dir, "cmd", "genlib", "cuda.h")
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	start := bytes.Index(text, []byte(firstLine))
	if start < 0 {
		return "", fmt.Errorf("%s lacks the line %q", path, firstLine)
	}
	return prologue + string(text[start:]) + epilogue, nil
}

// write replaces a file atomically, so that a running build never sees half of it.
func write(folder, name, text string) error {
	path := filepath.Join(folder, name)
	if old, err := os.ReadFile(path); err == nil && string(old) == text {
		return nil
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	staged := fmt.Sprintf("%s.%d", path, os.Getpid())
	if err := os.WriteFile(staged, []byte(text), 0o644); err != nil {
		return err
	}
	return os.Rename(staged, path)
}

// export prints a command that puts flag ahead of a variable's other flags, and so of any toolkit.
func export(out io.Writer, variable, flag string) error {
	// Go splits the variable at spaces, and knows quotes but no escapes.
	quote := `"`
	if strings.Contains(flag, quote) {
		quote = `'`
	}
	if strings.Contains(flag, quote) {
		return fmt.Errorf("cgo cannot take a path with both kinds of quote: %s", flag)
	}
	if strings.ContainsAny(flag, " \t\r\n") {
		flag = quote + flag + quote
	}
	value := os.Getenv(variable)
	if !strings.HasPrefix(value, flag) {
		value = strings.TrimSpace(flag + " " + value)
	}
	_, err := fmt.Fprintf(out, "export %s='%s'\n", variable, strings.ReplaceAll(value, `'`, `'\''`))
	return err
}
