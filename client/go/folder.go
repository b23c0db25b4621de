package meshplan

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"meshplan.invalid/meshplan/meshplanv1"
)

// A folder is a job's working directory, and keeps a server from asking for just any file.
// Its methods take paths that are relative to it, absolute, or start with "~/".
type folder struct {
	root, home string
	allowed    []string
}

func newFolder(root string, mayRead []string) (*folder, error) {
	f := &folder{}
	f.home, _ = os.UserHomeDir() // with none, nothing is at home
	for i, one := range append([]string{root}, mayRead...) {
		absolute, err := filepath.Abs(one)
		if err != nil {
			return nil, err
		}
		if i == 0 {
			f.root = absolute
		}
		f.allowed = append(f.allowed, withoutLinks(absolute))
	}
	return f, nil
}

// withoutLinks follows the symbolic links in as much of a path as exists.
func withoutLinks(full string) string {
	if resolved, err := filepath.EvalSymlinks(full); err == nil {
		return resolved
	}
	if parent := filepath.Dir(full); parent != full {
		return filepath.Join(withoutLinks(parent), filepath.Base(full))
	}
	return full
}

// resolve refuses a path that leads outside, or into a .git, which can hold a token. Passing over it
// would make fileexists() lie.
func (f *folder) resolve(name string) (string, error) {
	full := filepath.Join(f.root, name)
	if name == "~" || strings.HasPrefix(name, "~/") {
		full = filepath.Join(f.home, name[1:])
	} else if filepath.IsAbs(name) {
		full = filepath.Clean(name)
	}
	full = withoutLinks(full)
	for _, allowed := range f.allowed {
		if inside, err := filepath.Rel(allowed, full); err == nil && filepath.IsLocal(inside) && !isOfGit(inside) {
			return full, nil
		}
	}
	return "", fmt.Errorf("%w: the server asks for %q, which is outside the working directory or in .git; if the job needs it, name its folder in MayRead",
		os.ErrPermission, name)
}

func isOfGit(relative string) bool {
	return slices.Contains(strings.Split(strings.ToLower(relative), string(filepath.Separator)), ".git")
}

func (f *folder) read(name string) (data []byte, found bool, err error) {
	full, err := f.resolve(name)
	if err != nil {
		return nil, false, err
	}
	if info, err := os.Stat(full); err != nil || !info.Mode().IsRegular() {
		return nil, false, nil
	}
	data, err = readFile(full)
	return data, err == nil, err
}

// candidates gives the paths that may answer the queries. The server does the exact matching.
func (f *folder) candidates(queries []*meshplanv1.FileQuery) ([]string, error) {
	var paths []string
	for _, query := range queries {
		whole := path.Join(query.GetPath(), query.GetPattern())
		wild := strings.IndexAny(whole, `*?[{\`)
		if query.GetPattern() == "" || wild < 0 {
			paths = append(paths, whole)
			continue
		}
		top, _ := path.Split(whole[:wild])
		full, err := f.resolve(top)
		if err != nil {
			return nil, err
		}
		glob := whole[len(top):]
		matcher, err := regexp.Compile(globToRegexp(glob))
		if err != nil {
			continue // the server reports a bad pattern
		}
		depth := strings.Count(glob, "/") + 1
		if strings.Contains(glob, "**") {
			depth = -1
		}
		for _, found := range walk(full, "", depth) {
			if matcher.MatchString(found) {
				paths = append(paths, top+found)
			}
		}
	}
	return paths, nil
}

// walk lists files. A negative depth is no limit, and then links to folders are not followed.
func walk(top, below string, depth int) (files []string) {
	entries, _ := os.ReadDir(filepath.Join(top, below)) // a missing folder holds nothing
	for _, entry := range entries {
		if entry.Name() == ".git" {
			continue
		}
		name := path.Join(below, entry.Name())
		if info, err := os.Stat(filepath.Join(top, name)); err != nil || !info.IsDir() {
			files = append(files, name)
		} else if depth > 1 || depth < 0 && entry.IsDir() {
			files = append(files, walk(top, name, depth-1)...)
		}
	}
	return files
}

var globToken = regexp.MustCompile(`(?s)\\.|\*\*/?|\[(?:\\.|[^\]])*\]|.`)

// globToRegexp matches at least what the glob does.
func globToRegexp(glob string) string {
	braces := 0
	return "(?s)^" + globToken.ReplaceAllStringFunc(glob, func(token string) string {
		switch {
		case strings.HasPrefix(token, "**"):
			return ".*"
		case token == "*":
			return "[^/]*"
		case token == "?" || token[0] == '[':
			return "."
		case token == "{":
			braces++
			return "(?:"
		case token == "," && braces > 0:
			return "|"
		case token == "}" && braces > 0:
			braces--
			return ")"
		}
		return regexp.QuoteMeta(strings.TrimPrefix(token, `\`))
	}) + "$"
}
