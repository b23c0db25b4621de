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

// withoutLinks follows the symbolic links in a path, also one whose target does not exist. A path
// with more links than any system follows, as in a loop, is returned as it is: it cannot be opened.
func withoutLinks(full string) string {
	linksLeft := 255
	var follow func(string) string
	follow = func(full string) string {
		if resolved, err := filepath.EvalSymlinks(full); err == nil {
			return resolved
		}
		if filepath.Dir(full) == full {
			return full
		}
		parent := follow(filepath.Dir(full))
		last := filepath.Join(parent, filepath.Base(full))
		target, err := os.Readlink(last)
		if err != nil {
			return last
		}
		if linksLeft--; linksLeft < 0 {
			return last
		}
		if filepath.IsAbs(target) {
			return follow(filepath.Clean(target))
		}
		return follow(filepath.Join(parent, target))
	}
	if resolved := follow(full); linksLeft >= 0 {
		return resolved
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
		glob := whole[len(top):]
		matcher, err := regexp.Compile(globToRegexp(glob))
		if err != nil {
			continue // the server reports a bad pattern
		}
		depth := strings.Count(glob, "/") + 1
		if strings.Contains(glob, "**") {
			depth = -1
		}
		files, err := f.walk(top, "", depth)
		if err != nil {
			return nil, err
		}
		for _, found := range files {
			if matcher.MatchString(found) {
				paths = append(paths, top+found)
			}
		}
	}
	return paths, nil
}

// walk lists files. A negative depth is no limit, and then links to folders are not followed. A link
// that leads outside is treated alike whatever is there: it is refused if it would be followed, else
// listed as a file.
func (f *folder) walk(top, below string, depth int) (files []string, _ error) {
	full, err := f.resolve(top + below)
	if err != nil {
		return nil, err
	}
	entries, _ := os.ReadDir(full) // a missing folder holds nothing
	for _, entry := range entries {
		if entry.Name() == ".git" {
			continue
		}
		name := path.Join(below, entry.Name())
		isFolder := entry.IsDir()
		if entry.Type() == os.ModeSymlink {
			if target, err := f.resolve(top + name); err == nil {
				info, err := os.Stat(target)
				isFolder = err == nil && info.IsDir()
			} else if depth > 1 {
				return nil, err
			}
		}
		if !isFolder {
			files = append(files, name)
		} else if depth > 1 || depth < 0 && entry.IsDir() {
			deeper, err := f.walk(top, name, depth-1)
			if err != nil {
				return nil, err
			}
			files = append(files, deeper...)
		}
	}
	return files, nil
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
