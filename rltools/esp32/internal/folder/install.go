// Package folder puts an export into its folder, and keeps what the user has put there.
package folder

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

// File is one file of an export. Its path is relative, with forward slashes.
type File struct {
	Path string
	Text []byte
	// Editable marks a starting point for the user, which does not depend on the model.
	Editable bool
}

// Install replaces the export of this name in dir with files, or changes nothing. It returns the paths that it
// wrote, and those of the user's work that it kept.
func Install(dir, name string, files []File) (written, kept []string, err error) {
	var t transaction
	p, err := newPlan(dir, name, files)
	if err == nil {
		err = t.replace(filepath.Clean(dir), p)
	}
	if err != nil {
		return nil, nil, fault.New(rltools.ErrFile, "cannot export to %s: %w", dir, errors.Join(err, t.rollBack()))
	}
	for _, f := range p.write {
		written = append(written, f.Path)
	}
	kept = append([]string{}, p.keep...)
	for _, b := range p.backUp {
		kept = append(kept, b.to)
	}
	return written, kept, nil
}

// transaction changes the file system in steps that can be undone.
type transaction struct{ undo []func() error }

// replace writes everything aside first, so that a full disk causes an error before any file has moved.
func (t *transaction) replace(dir string, p *plan) error {
	files := p.write
	for _, f := range files {
		if err := t.makeFolder(filepath.Dir(filepath.Join(dir, f.Path))); err != nil {
			return err
		}
	}
	// Renaming stays within a file system, and src may be a link to another one.
	stage, err := os.MkdirTemp(filepath.Dir(filepath.Join(dir, files[0].Path)), ".hyperdrone-")
	if err != nil {
		return err
	}
	t.undo = append(t.undo, func() error { return os.RemoveAll(stage) })
	staged := func(kind string, i int) string { return filepath.Join(stage, kind+strconv.Itoa(i)) }
	for i, f := range files {
		if err := writeSynced(staged("new", i), f.Text); err != nil {
			if cause, ok := errors.AsType[*fs.PathError](err); ok { // which would name the staged file
				err = cause.Err
			}
			return fmt.Errorf("%s: %w", f.Path, err)
		}
	}
	for _, b := range p.backUp {
		if err := t.move(filepath.Join(dir, b.from), filepath.Join(dir, b.to)); err != nil {
			return err
		}
	}
	for i, path := range p.remove {
		if err := t.move(filepath.Join(dir, path), staged("old", i)); err != nil {
			return err
		}
	}
	for i, f := range files {
		if err := t.move(staged("new", i), filepath.Join(dir, f.Path)); err != nil {
			return err
		}
	}
	_ = os.RemoveAll(stage) // the export is complete either way
	return nil
}

func (t *transaction) makeFolder(path string) error {
	_, err := os.Stat(path)
	if parent := filepath.Dir(path); errors.Is(err, fs.ErrNotExist) && parent != path {
		if err := t.makeFolder(parent); err != nil {
			return err
		}
		if err = os.Mkdir(path, 0o777); err == nil {
			t.undo = append(t.undo, func() error { return os.Remove(path) })
		} else if errors.Is(err, fs.ErrExist) {
			return nil // an export of another name got there first
		}
	}
	return err
}

func (t *transaction) move(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	t.undo = append(t.undo, func() error { return os.Rename(to, from) })
	return nil
}

// rollBack stops at a failure, so that it never deletes an earlier file that it could not put back.
func (t *transaction) rollBack() error {
	for _, undo := range slices.Backward(t.undo) {
		if err := undo(); err != nil {
			return err
		}
	}
	return nil
}

func writeSynced(path string, text []byte) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = f.Write(text)
	return errors.Join(err, f.Sync(), f.Close())
}
