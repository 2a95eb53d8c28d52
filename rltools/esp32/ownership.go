package esp32

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// manifests describe the folder, so every export in it may replace them.
var manifests = []string{"CMakeLists.txt", "idf_component.yml", "library.properties", "library.json"}

// plan is what an export does to its folder. Paths are relative, with forward slashes.
type plan struct {
	write []file
	// remove holds earlier files that are known to have no edits.
	remove []string
	// keep holds the sketch and the manifests that the user has changed.
	keep []string
	// backUp holds earlier files that have to go, and cannot show whether they were edited.
	backUp []backup
}

type backup struct{ from, to string }

// newPlan fails if the export would have to replace or remove any work of the user's.
func newPlan(dir, name string, files []file) (*plan, error) {
	conditions, isLibrary := make([]condition, len(files)), false
	for i, f := range files {
		var err error
		if conditions[i], err = inspect(dir, name, f); err != nil {
			return nil, err
		}
		isLibrary = isLibrary || f.editable && conditions[i] != absent && conditions[i] != foreign
	}
	p := &plan{}
	for i, f := range files {
		switch c := conditions[i]; {
		// In a folder that an export has set up, even a file without its marker is an edit.
		case f.editable && isLibrary && c != absent && c != unedited:
			p.keep = append(p.keep, f.path)
			continue
		case c == foreign:
			return nil, fmt.Errorf("%s was not written by an export named %q, so it is not replaced; "+
				"move it, choose another folder, or %s", filepath.Join(dir, f.path), name, wayAround(f.path))
		}
		if err := p.clear(dir, f.path, conditions[i]); err != nil {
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
			if path.Ext(f.path) != ".h" {
				continue
			}
			if err := checkOtherHeader(dir, relative, f); err != nil {
				return nil, err
			}
		}
		// A bystander that cannot be read is left alone.
		if c, err := inspect(dir, name, file{path: relative}); err == nil {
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
	if slices.Contains(manifests, relative) {
		return "leave the manifests out with sources_only"
	}
	return "another name"
}

// inspect judges whatever lies in f's place.
func inspect(dir, name string, f file) (condition, error) {
	mark := marker(name, f.path)
	switch text, err := readMarked(filepath.Join(dir, f.path), mark); {
	case errors.Is(err, fs.ErrNotExist):
		return absent, nil
	case err != nil || text == nil:
		return foreign, err
	default:
		return conditionOf(text, f.text, mark), nil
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
func neighbours(dir string, files []file) (others []string, err error) {
	var folders []string
	for _, f := range files {
		folders = append(folders, path.Dir(f.path))
	}
	slices.Sort(folders)
	for _, folder := range slices.Compact(folders) {
		entries, err := os.ReadDir(filepath.Join(dir, folder))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			relative := path.Join(folder, entry.Name())
			if !slices.ContainsFunc(files, func(f file) bool { return f.path == relative }) {
				others = append(others, relative)
			}
		}
	}
	return others, nil
}

// checkOtherHeader refuses a header that could not be used together with the file at relative.
func checkOtherHeader(dir, relative string, header file) error {
	full := filepath.Join(dir, relative)
	if strings.EqualFold(relative, header.path) {
		return fmt.Errorf("%s differs from %s only in case, so their macros would clash; choose another name",
			full, path.Base(header.path))
	}
	name, isHeader := strings.CutSuffix(path.Base(relative), ".h")
	if !isHeader {
		return nil
	}
	other, _ := readMarked(full, marker(name, relative)) // one that cannot be read is left alone
	if macro := commonMacro(header.text, other); macro != "" {
		return fmt.Errorf("%s and %s would both define %s; choose another name for the export or for the signal",
			full, path.Base(header.path), macro)
	}
	return nil
}
