package meshplan

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"strings"

	"meshplan.invalid/meshplan/meshplanv1"
)

const (
	// One byte over the largest file that the server takes, which is one that file() reads. So it
	// refuses any file that was cut short, and we need not read it all.
	readLimit = 8<<20 + 1

	maxFiles, maxTotalBytes, maxRounds = 10_000, 24 << 20, 50
)

var callsFileFunction = regexp.MustCompile(`\bfile(base64|exists|set)?\s*\(`)

// JobOptions says how to load a job. The zero value will do.
type JobOptions struct {
	// Variables are values as given to -var.
	Variables map[string]string
	// VariableFiles are paths as given to -var-file. Later ones win.
	VariableFiles []string
	// Environment is such as [os.Environ] gives. Only the NOMAD_VAR_* values that the job names
	// are sent.
	Environment []string
	// WorkingDirectory is what file() resolves against. The default is the process's.
	WorkingDirectory string
	// MayRead names the other folders whose files the server may ask for.
	MayRead []string
}

// LoadJob reads a job file, with its variables and the files that its file functions read.
//
// The server says which those are. One outside the working directory and [JobOptions.MayRead]
// gives an error that is [os.ErrPermission].
func (c *Client) LoadJob(ctx context.Context, path string, options JobOptions) (*meshplanv1.JobInput, error) {
	file, err := readJob(path, options)
	if err != nil {
		return nil, err
	}
	folder, err := newFolder(options.WorkingDirectory, options.MayRead)
	if err != nil {
		return nil, err
	}
	// Dropping zero bytes lets these tests see through UTF-16.
	text := bytes.ReplaceAll(file.GetData(), []byte{0}, nil)
	maps.DeleteFunc(file.EnvironmentVariables, func(name, _ string) bool {
		return !regexp.MustCompile(`[^\w-]` + regexp.QuoteMeta(name) + `[^\w-]`).Match(text)
	})
	if bytes.Contains(text, []byte("abspath")) {
		file.WorkingDirectory = folder.root
	}
	if bytes.Contains(text, []byte("pathexpand")) {
		file.HomeDirectory = folder.home
	}
	job := &meshplanv1.JobInput{Input: &meshplanv1.JobInput_File{File: file}}
	if callsFileFunction.Match(text) {
		if err := c.gather(ctx, job, folder); err != nil {
			return nil, err
		}
	}
	return job, nil
}

func readJob(path string, options JobOptions) (*meshplanv1.JobFile, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	file := &meshplanv1.JobFile{
		Name:                 displayName(path),
		Content:              &meshplanv1.JobFile_Data{Data: data},
		Variables:            maps.Clone(options.Variables),
		EnvironmentVariables: map[string]string{},
	}
	for _, path := range options.VariableFiles {
		if data, err = readFile(path); err != nil {
			return nil, err
		}
		file.VariableFiles = append(file.VariableFiles, newFile(path, data))
	}
	for _, entry := range options.Environment {
		if assignment, is := strings.CutPrefix(displayName(entry), "NOMAD_VAR_"); is {
			name, value, _ := strings.Cut(assignment, "=")
			file.EnvironmentVariables[name] = value
		}
	}
	return file, nil
}

// gather asks until the job wants nothing new, because one file's content can name the next.
func (c *Client) gather(ctx context.Context, job *meshplanv1.JobInput, folder *folder) error {
	file, tried, size := job.GetFile(), map[string]bool{}, 0
	for round, had := 1, -1; had < len(file.Files); round++ {
		had = len(file.Files)
		reply, err := c.ParseJob(ctx, &meshplanv1.ParseJobRequest{Job: job})
		if err != nil {
			return err
		}
		paths, err := folder.candidates(reply.GetFileQueries())
		if err != nil {
			return err
		}
		for _, path := range paths {
			if tried[path] {
				continue
			}
			tried[path] = true
			data, found, err := folder.read(path)
			if err != nil {
				return err
			}
			if !found {
				continue
			}
			file.Files, size = append(file.Files, newFile(path, data)), size+len(data)
			if len(file.Files) > maxFiles || size > maxTotalBytes || round > maxRounds {
				return fmt.Errorf("%s: its file functions reach more than %d files or %d MiB, or chain more than %d deep",
					file.Name, maxFiles, maxTotalBytes>>20, maxRounds)
			}
		}
	}
	return nil
}

func newFile(path string, data []byte) *meshplanv1.File {
	return &meshplanv1.File{Name: displayName(path), Content: &meshplanv1.File_Data{Data: data}}
}

func displayName(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, readLimit))
}
