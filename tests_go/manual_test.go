package tests

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The program runs in a module of its own, where the compiler refuses internal packages.
func TestTheManualsProgramPrintsWhatItSays(t *testing.T) {
	page, err := os.ReadFile("../docs/go.md")
	require.NoError(t, err)
	blocks := map[string]string{}
	for _, match := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		blocks[match[1]] += match[2]
	}
	root, err := filepath.Abs("..")
	require.NoError(t, err)
	sums, err := os.ReadFile("../go.sum")
	require.NoError(t, err)
	module := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(module, "go.sum"), sums, 0o644))
	require.NoError(t, os.WriteFile(filepath.Join(module, "main.go"), []byte(blocks["go"]), 0o644))

	// Unlike go mod tidy, -mod=mod with our checksums downloads nothing.
	script := strings.NewReplacer("/path/to/hyperdrone", `"$CLONE"`, "go mod tidy", "go run -mod=mod .").Replace(blocks["sh"])
	command := exec.Command("sh", "-ec", script)
	var problems strings.Builder
	command.Dir, command.Env, command.Stderr = module, append(os.Environ(), "CLONE="+root), &problems
	printed, err := command.Output()
	require.NoError(t, err, problems.String())
	require.Equal(t, blocks["text"], string(printed))
	require.FileExists(t, filepath.Join(module, "firmware", "src", "policy.h"))
}
