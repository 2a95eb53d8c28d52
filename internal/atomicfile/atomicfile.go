// Package atomicfile replaces a file so that readers, and the disk after a crash, have either the
// whole previous content or the whole new one.
package atomicfile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Write replaces the file at path, or the one that a symbolic link there leads to, with what fill
// writes. An existing file keeps its permissions; a new one gets those that the umask allows. On
// failure nothing has changed. Errors do not include the path; the caller adds it.
func Write(path string, fill func(io.Writer) error) error {
	switch err := write(path, fill).(type) { //nolint:errorlint // only an error of our own calls names the temporary file
	case *fs.PathError: // would name the temporary file
		return err.Err
	case *os.LinkError:
		return err.Err
	default:
		return err
	}
}

func write(path string, fill func(io.Writer) error) error {
	mode := fs.FileMode(0o666)
	previous, err := os.Stat(path)
	exists := err == nil
	switch {
	case exists && previous.IsDir():
		return errors.New("it is a directory")
	case exists && !previous.Mode().IsRegular():
		return errors.New("it is not a regular file")
	case exists:
		mode = previous.Mode().Perm()
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	if path, err = follow(path); err != nil {
		return err
	}
	folder, _ := filepath.Split(path)
	// The name is not based on the target's, which may already have the maximum length.
	temporary, err := os.OpenFile(folder+".hyperdrone-"+rand.Text()+".tmp", os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if errors.Is(err, fs.ErrNotExist) && folder != "" {
		return fmt.Errorf("create the folder %s first: %w", folder, errors.Unwrap(err))
	} else if err != nil {
		return err
	}
	renamed := false
	defer func() {
		if !renamed {
			_ = temporary.Close()
			_ = os.Remove(temporary.Name())
		}
	}()
	if exists {
		// Restores what the umask took away. File systems without permissions refuse, harmlessly.
		_ = temporary.Chmod(mode)
	}
	if err := fill(temporary); err != nil {
		return err
	}
	if err := temporary.Sync(); err != nil {
		return err
	}
	if err := temporary.Close(); err != nil {
		return err
	}
	if err := os.Rename(temporary.Name(), path); err != nil {
		return err
	}
	renamed = true
	syncFolder(folder + ".")
	return nil
}

// maxLinks is Linux's limit.
const maxLinks = 40

// follow resolves symbolic links in the last element of a path. Unlike filepath.EvalSymlinks, it
// accepts a link to a file that does not exist yet. It never cleans a path, since ".." after a link
// cannot be resolved lexically.
func follow(path string) (string, error) {
	for range maxLinks + 1 {
		if info, err := os.Lstat(path); err != nil || info.Mode()&fs.ModeSymlink == 0 {
			return path, nil
		}
		target, err := os.Readlink(path)
		if err != nil {
			return "", err
		}
		if folder, _ := filepath.Split(path); !filepath.IsAbs(target) {
			target = folder + target
		}
		path = target
	}
	return "", errors.New("too many levels of symbolic links")
}

// syncFolder makes a rename durable where the system can. The file is whole either way.
func syncFolder(path string) {
	if folder, err := os.Open(path); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
}
