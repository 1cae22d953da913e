// Package filecopy is both ends of a copy, and the folders to which a node
// confines it. It knows no transport.
//
// A file travels as one stream: a line of JSON with its size and permission bits,
// its content, and the content's XXH64 in 8 bytes, the highest first. The hash
// finds accidents; it is TLS that keeps others out.
package filecopy

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

const (
	pieceSize   = 256 << 10
	maxHeader   = 4 << 10
	trailerSize = 8
)

type header struct {
	Size int64  `json:"size"`
	Mode uint32 `json:"mode"`
}

// Params are those of file.get and file.put when the file travels as a stream.
type Params struct {
	Path string `json:"path"`
	// Name is what to call the file if Path is a folder.
	Name string `json:"name,omitempty"`
}

// Result is what file.get and file.put answer.
type Result struct {
	// Path is the file's whole path on the node.
	Path string `json:"path"`
	Size int64  `json:"size"`
	// Mode and ReplacedMode are permission bits in octal. They are set if the file has
	// replaced one that had others.
	Mode         string `json:"mode,omitempty"`
	ReplacedMode string `json:"replacedMode,omitempty"`
}

func needRegular(info fs.FileInfo) error {
	switch {
	case info.IsDir():
		return errors.New("it is a folder, and only single files are copied")
	case info.Mode()&fs.ModeSymlink != 0:
		return errors.New("it is a link that leads to no file within reach")
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	}
	return nil
}

// bare drops the system call and the path from an error. They may be those of a
// temporary file, and the caller names the file as the user knows it.
func bare(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		return linkErr.Err
	}
	return err
}

func missingFolder(path string) error {
	return fmt.Errorf("there is no folder %q: make it first", path)
}
