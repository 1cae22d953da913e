package media

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/media/filetype"
)

type mediaResult struct {
	Format  string                    `json:"format"`
	Base64  peerjson.Borrowed         `json:"base64"`
	Details map[string]jsontext.Value `json:",inline"`
}

// Take returns the whole image or video in a command's result. It decodes in
// place, so payload is of no use afterwards.
func Take(payload []byte, want commands.Result) (File, error) {
	var result mediaResult
	if err := peerjson.Unmarshal(payload, &result); err != nil {
		return File{}, fmt.Errorf("the node's result has no %s: %w", want, err)
	}
	var photos []mediaResult // What photos.latest gives, newest first.
	if result.Base64 == nil && peerjson.Unmarshal(result.Details["photos"], &photos) == nil && len(photos) > 0 {
		result = photos[0]
	}
	return result.file(want)
}

func (result mediaResult) file(want commands.Result) (File, error) {
	var text []byte
	if jsontext.Value(result.Base64).Kind() == '"' {
		text = bytes.TrimSpace(peerjson.UnquoteInPlace(result.Base64))
	}
	data, err := decodeInPlace(text)
	if err != nil {
		return File{}, fmt.Errorf("the node's %s is broken or cut off: %w", want, err)
	}
	if len(data) == 0 {
		return File{}, fmt.Errorf("the node's result has no %s in \"base64\"", want)
	}
	file, err := Parse(data, want)
	if err != nil {
		return File{}, fmt.Errorf("what the node sent %w", err)
	}
	if result.Format != "" && !slices.Contains(filetype.Names(file.MimeType), strings.ToLower(result.Format)) {
		return File{}, fmt.Errorf("the node says that its %s has the format %.40q, but it is %s", want, result.Format, file.MimeType)
	}
	file.Details = maps.Collect(maps.All(result.Details))
	return file, nil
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
