package trust

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Program is [Path] for an executable. It also passes one whose folder others can write, as anyone
// can /usr/local/bin on some CI runners, if that is this program's own folder or is on PATH: they
// could replace what the user runs anyway.
func Program(path string) error {
	folders := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) })
	if self, err := os.Executable(); err == nil {
		if self, err = filepath.EvalSymlinks(self); err == nil {
			folders = append(folders, filepath.Dir(self))
		}
	}
	return check(path, func(folder string) bool {
		return isOpen(folder) && slices.ContainsFunc(folders, func(other string) bool { return sameFolder(folder, other) })
	})
}

// InOpenProject reports whether a file lies within a working folder that others can write, such as a
// checkout that was made under umask 0. They could change the command that is run there anyway.
func InOpenProject(path string) bool {
	project, err := os.Getwd()
	if err == nil {
		project, err = filepath.EvalSymlinks(project)
	}
	if err != nil || !isOpen(project) {
		return false
	}
	return check(path, func(folder string) bool {
		folder, _ = filepath.EvalSymlinks(folder)
		within, err := filepath.Rel(project, folder)
		return err == nil && filepath.IsLocal(within)
	}) == nil
}

// isOpen is false for a sticky folder, in which others can add a file but replace none.
func isOpen(folder string) bool {
	info, err := os.Stat(folder)
	return err == nil && info.Mode()&fs.ModeSticky == 0 && Info(folder, info) != nil
}

func sameFolder(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}
