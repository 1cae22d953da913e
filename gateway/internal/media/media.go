// Package media checks, scales and saves the photos and videos that nodes send.
package media

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"image"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"
	"tailscale.com/atomicfile"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
)

// File is a photo or a video whose bytes are what they claim to be.
type File struct {
	Data []byte
	// MimeType and Extension come from the bytes, never from the node.
	MimeType  string
	Extension string
	// Details are the node's other fields, such as width and durationMs.
	Details map[string]any
}

// formats lists the media that are accepted, by the names that nodes use. The
// first is the file extension.
var formats = map[string][]string{
	"image/jpeg": {"jpg", "jpeg"}, "image/png": {"png"}, "image/gif": {"gif"}, "image/webp": {"webp"}, "video/mp4": {"mp4"},
}

// Sniff returns data as File, if it is an image or a video.
func Sniff(data []byte) (File, bool) {
	mimeType := http.DetectContentType(data)
	if len(data) > 8 && string(data[4:8]) == "ftyp" && !bytes.HasPrefix(data[8:], []byte("hei")) { // Phones use brands that the library does not know.
		mimeType = "video/mp4"
	}
	if names := formats[mimeType]; names != nil {
		return File{Data: data, MimeType: mimeType, Extension: names[0]}, true
	}
	return File{MimeType: mimeType}, false
}

// Kind returns Image or Video.
func (m File) Kind() commands.Result {
	kind, _, _ := strings.Cut(m.MimeType, "/")
	return commands.Result(kind)
}

// Take returns the image or video in a command's result. It decodes in
// place, so payload is of no use afterwards.
func Take(payload []byte, want commands.Result) (File, error) {
	var result struct {
		Format  string            `json:"format"`
		Base64  peerjson.Borrowed `json:"base64"`
		Details map[string]any    `json:",inline"`
	}
	if err := peerjson.Unmarshal(payload, &result); err != nil {
		return File{}, fmt.Errorf("the node's result is no %s: %w", want, err)
	}
	var text []byte
	if jsontext.Value(result.Base64).Kind() == '"' {
		text = bytes.TrimSpace(peerjson.UnquoteInPlace(result.Base64))
	}
	data, err := decodeInPlace(text)
	switch file, _ := Sniff(data); {
	case err != nil:
		return File{}, fmt.Errorf("the node's %s is broken or cut off: %w", want, err)
	case len(data) == 0:
		return File{}, fmt.Errorf("the node's result has no %s in \"base64\"", want)
	case file.MimeType == "image/jpeg" && !bytes.Contains(data, []byte{0xFF, 0xD9}) && isPicture(data),
		file.MimeType == "image/png" && !bytes.Contains(data, []byte("IEND")) && isPicture(data):
		return File{}, errors.New("the node's image is cut off")
	case file.Data == nil || file.Kind() != want:
		return File{}, fmt.Errorf("the node sent %s, which is no %s that is accepted", file.MimeType, want)
	case result.Format != "" && !slices.Contains(formats[file.MimeType], strings.ToLower(result.Format)):
		return File{}, fmt.Errorf("the node says that its %s has the format %.40q, but it is %s", want, result.Format, file.MimeType)
	default:
		file.Details = maps.Collect(maps.All(result.Details))
		return file, nil
	}
}

func isPicture(data []byte) bool {
	_, _, err := image.DecodeConfig(bytes.NewReader(data))
	return err == nil
}

// decodeInPlace relies on base64's bytes being fewer than its text.
func decodeInPlace(text []byte) ([]byte, error) {
	if bytes.ContainsAny(text[:min(len(text), 200)], "\r\n") { // Wrapped lines, as base64(1) prints them.
		return base64.StdEncoding.AppendDecode(nil, text)
	}
	data, piece := text[:0], []byte(nil)
	for chunk := range slices.Chunk(text, 64<<10) {
		var err error
		if piece, err = base64.StdEncoding.AppendDecode(piece[:0], chunk); err != nil {
			return nil, errors.New("its base64 is not valid")
		}
		data = append(data, piece...)
	}
	return data, nil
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
