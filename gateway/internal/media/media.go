// Package media checks, scales and saves the photos and videos that nodes send.
package media

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"
	"tailscale.com/atomicfile"

	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/media/filetype"
)

// File is a photo or a video whose bytes are what they claim to be.
type File struct {
	Data []byte
	// MimeType and Extension come from the bytes, never from the node.
	MimeType  string
	Extension string
	// Details are the node's other fields, such as width and durationMs.
	Details map[string]jsontext.Value
}

// Sniff returns data as File, if its format is one that is accepted. Otherwise
// the File has only a MimeType. Unlike Parse, it takes a file that is cut off.
func Sniff(data []byte) (File, bool) {
	mimeType := filetype.Of(sectionOf(data))
	if names := filetype.Names(mimeType); names != nil {
		return File{Data: data, MimeType: mimeType, Extension: names[0]}, true
	}
	return File{MimeType: mimeType}, false
}

// Parse returns data as File, if it is a whole one of the wanted kind. A JPEG that
// lacks its Huffman tables gets them. The error is worded to follow the file's name.
func Parse(data []byte, want commands.Result) (File, error) {
	file, ok := Sniff(data)
	if !ok || file.Kind() != want {
		return File{}, fmt.Errorf("is %s, not %s", file.MimeType, acceptedFormats[want])
	}
	if !isWhole[file.MimeType](data) {
		return File{}, fmt.Errorf("is %s that is cut off or damaged (%d bytes)", file.MimeType, len(data))
	}
	file.Data = withHuffmanTables(data)
	return file, nil
}

func sectionOf(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

// Kind returns Image or Video.
func (m File) Kind() commands.Result {
	kind, _, _ := strings.Cut(m.MimeType, "/")
	return commands.Result(kind)
}

// Save writes the media whole or not at all, and returns its path. If out is a
// folder, or empty for the temporary one, the file gets a new name that begins
// with what it is.
func (m File) Save(out, what string) (string, error) {
	out = cmp.Or(out, os.TempDir())
	if info, err := os.Stat(out); err == nil && info.IsDir() {
		out = filepath.Join(out, fmt.Sprintf("nodegate-%s-%s.%s", strings.ReplaceAll(what, ".", "-"), uuid.NewString(), m.Extension))
	}
	if err := atomicfile.WriteFile(out, m.Data, 0o600); err != nil {
		return "", fmt.Errorf("cannot save the %s: %w", m.Kind(), err)
	}
	return filepath.Abs(out)
}
