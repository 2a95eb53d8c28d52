package folder

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Manifests describe the folder, so every export in it may replace them.
var Manifests = []string{"CMakeLists.txt", "idf_component.yml", "library.properties", "library.json"}

// plan is what an export does to its folder. Paths are relative, with forward slashes.
type plan struct {
	write []File
	// remove holds earlier files that are known to have no edits.
	remove []string
	// keep holds the sketch and the manifests that the user has changed.
	keep []string
	// backUp holds earlier files that have to go, and cannot show whether they were edited.
	backUp []backup
}

type backup struct{ from, to string }

// newPlan fails if the export would have to replace or remove any work of the user's.
func newPlan(dir, name string, files []File) (*plan, error) {
	conditions, isLibrary := make([]condition, len(files)), false
	for i, f := range files {
		var err error
		if conditions[i], err = inspect(dir, name, f); err != nil {
			return nil, err
		}
		isLibrary = isLibrary || f.Editable && conditions[i] != absent && conditions[i] != foreign
	}
	p := &plan{}
	for i, f := range files {
		switch c := conditions[i]; {
		// In a folder that an export has set up, even a file without its marker is an edit.
		case f.Editable && isLibrary && c != absent && c != unedited:
			p.keep = append(p.keep, f.Path)
			continue
		case c == foreign:
			return nil, fmt.Errorf("%s was not written by an export named %q, so it is not replaced; "+
				"move it, choose another folder, or %s", filepath.Join(dir, f.Path), name, wayAround(f.Path))
		}
		if err := p.clear(dir, f.Path, conditions[i]); err != nil {
			return nil, err
		}
		p.write = append(p.write, f)
	}
	others, err := neighbours(dir, files)
	if err != nil {
		return nil, err
	}
	for _, relative := range others {
		for _, f := range files {
			if path.Ext(f.Path) != ".h" {
				continue
			}
			if err := checkOtherHeader(dir, relative, f); err != nil {
				return nil, err
			}
		}
		// An unrelated file that cannot be read is left alone.
		if c, err := inspect(dir, name, File{Path: relative}); err == nil {
			if err := p.clear(dir, relative, c); err != nil {
				return nil, err
			}
		}
	}
	return p, nil
}

// clear plans to get an earlier file of this export out of the way.
func (p *plan) clear(dir, relative string, c condition) error {
	switch c {
	case absent, foreign:
	case unedited:
		p.remove = append(p.remove, relative)
	case unknown:
		p.backUp = append(p.backUp, backup{relative, backupName(dir, relative)})
	case edited:
		return fmt.Errorf("%s has been edited since it was exported, and this export would discard the edits; "+
			"move them to a file of your own and delete this one, or choose another folder", filepath.Join(dir, relative))
	}
	return nil
}

// backupName returns a free name that no build system compiles.
func backupName(dir, relative string) string {
	name := relative + ".bak"
	for n := 2; ; n++ {
		if _, err := os.Lstat(filepath.Join(dir, name)); err != nil {
			return name
		}
		name = fmt.Sprintf("%s.%d.bak", relative, n)
	}
}

func wayAround(relative string) string {
	if slices.Contains(Manifests, relative) {
		return "leave the manifests out with sources_only"
	}
	return "another name"
}

// inspect classifies whatever is already at f's path.
func inspect(dir, name string, f File) (condition, error) {
	mark := Marker(name, f.Path)
	switch text, err := readMarked(filepath.Join(dir, f.Path), mark); {
	case errors.Is(err, fs.ErrNotExist):
		return absent, nil
	case err != nil || text == nil:
		return foreign, err
	default:
		return conditionOf(text, f.Text, mark), nil
	}
}

// readMarked returns the text of a regular file that has the marker, and nil for anything else.
func readMarked(full, marker string) ([]byte, error) {
	if info, err := os.Lstat(full); err != nil || !info.Mode().IsRegular() {
		return nil, err
	}
	f, err := os.Open(full)
	if err != nil {
		return nil, err
	}
	head, err := io.ReadAll(io.LimitReader(f, markerWindow))
	if err = errors.Join(err, f.Close()); err != nil || !bytes.Contains(head, []byte(marker)) {
		return nil, err
	}
	return os.ReadFile(full)
}

// neighbours lists everything else in the folders that the export writes to.
func neighbours(dir string, files []File) (others []string, err error) {
	var folders []string
	for _, f := range files {
		folders = append(folders, path.Dir(f.Path))
	}
	slices.Sort(folders)
	for _, folder := range slices.Compact(folders) {
		entries, err := os.ReadDir(filepath.Join(dir, folder))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			relative := path.Join(folder, entry.Name())
			if !slices.ContainsFunc(files, func(f File) bool { return f.Path == relative }) {
				others = append(others, relative)
			}
		}
	}
	return others, nil
}

// checkOtherHeader refuses a header that could not be used together with the file at relative.
func checkOtherHeader(dir, relative string, header File) error {
	full := filepath.Join(dir, relative)
	if strings.EqualFold(relative, header.Path) {
		return fmt.Errorf("%s differs from %s only in case, so their macros would clash; choose another name",
			full, path.Base(header.Path))
	}
	name, isHeader := strings.CutSuffix(path.Base(relative), ".h")
	if !isHeader {
		return nil
	}
	other, _ := readMarked(full, Marker(name, relative)) // one that cannot be read is left alone
	if macro := commonMacro(header.Text, other); macro != "" {
		return fmt.Errorf("%s and %s would both define %s; choose another name for the export or for the signal",
			full, path.Base(header.Path), macro)
	}
	return nil
}

var definition = regexp.MustCompile(`(?m)^#define (\w+)`)

// commonMacro returns a macro that both headers define, if there is one. POLICY_IN_OK is a signal of
// the export policy, and a code of the export policy_in.
func commonMacro(header, other []byte) string {
	theirs := map[string]bool{}
	for _, match := range definition.FindAllSubmatch(other, -1) {
		theirs[string(match[1])] = true
	}
	for _, match := range definition.FindAllSubmatch(header, -1) {
		if theirs[string(match[1])] {
			return string(match[1])
		}
	}
	return ""
}
