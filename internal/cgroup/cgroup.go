// Package cgroup finds the Linux control groups that limit this process.
package cgroup

import (
	"io/fs"
	"iter"
	"path"
	"slices"
	"strings"
)

// Group is one control group.
type Group struct {
	// Legacy marks version 1, whose files have other names.
	Legacy bool

	root   fs.FS
	folder string
}

// Read returns one of the group's files, or nothing if it is missing.
func (g Group) Read(name string) string {
	text, _ := fs.ReadFile(g.root, path.Join(g.folder, name))
	return strings.TrimSpace(string(text))
}

// All yields the process's groups for a controller, such as "cpu", and their parents.
func All(root fs.FS, controller string) iter.Seq[Group] {
	return func(yield func(Group) bool) {
		for line := range strings.Lines(Group{root: root, folder: "proc/self"}.Read("cgroup")) {
			fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
			if len(fields) < 3 || fields[1] != "" && !slices.Contains(strings.Split(fields[1], ","), controller) {
				continue
			}
			mount, legacy := "sys/fs/cgroup", fields[1] != ""
			if legacy {
				mount = path.Join(mount, controller)
			}
			for group, done := path.Join("/", fields[2]), false; !done; group, done = path.Dir(group), group == "/" {
				if !yield(Group{legacy, root, path.Join(mount, group)}) {
					return
				}
			}
		}
	}
}
