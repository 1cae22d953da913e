package nodehost

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/client"
	"github.com/nodegate/nodegate/gateway/internal/filecopy"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands/declared"
)

var errNeedsStream = fmt.Errorf(`it is larger than %d MiB: copy it with "nodegate nodes cp"`, declared.MaxInlineFile>>20)

// files serves file.get and file.put, within the folders of --allow-files.
type files struct {
	folders *filecopy.Folders
	// written follows each file.put, before its answer.
	written func(context.Context)
}

func readParams(text []byte, into any) error {
	if err := peerjson.Unmarshal(text, into); err != nil {
		return frames.Errorf(frames.CodeInvalidRequest, "INVALID_REQUEST: %v", err)
	}
	return nil
}

func cannot(verb, path string, err error) error {
	return fmt.Errorf("cannot %s %.200q: %w", verb, path, err)
}

// get is file.get.
func (f files) get(_ context.Context, invocation client.Invocation) ([]byte, error) {
	invocation.Started()
	var params filecopy.Params
	if err := readParams(invocation.Params, &params); err != nil {
		return nil, err
	}
	file, err := f.folders.Open(params.Path)
	if err != nil {
		return nil, cannot("read", params.Path, err)
	}
	defer file.Close()
	var result any
	if invocation.Stream != nil {
		result, err = getStreamed(file, invocation.Stream.Stdout)
	} else {
		result, err = getInline(file)
	}
	if err != nil {
		return nil, cannot("read", params.Path, err)
	}
	return json.Marshal(result, peerjson.Lenient)
}

func getStreamed(file *os.File, output io.Writer) (filecopy.Result, error) {
	size, err := filecopy.Send(output, file)
	return filecopy.Result{Path: filepath.Clean(file.Name()), Size: size}, err
}

// inlineFile is a file that is small enough to travel in JSON.
type inlineFile struct {
	filecopy.Result
	Text  *string `json:"text,omitzero"`
	Bytes []byte  `json:"base64,omitzero"`
}

func getInline(file *os.File) (inlineFile, error) {
	content, err := io.ReadAll(io.LimitReader(file, declared.MaxInlineFile+1))
	if err != nil {
		return inlineFile{}, err
	}
	if len(content) > declared.MaxInlineFile {
		return inlineFile{}, errNeedsStream
	}
	result := inlineFile{Result: filecopy.Result{Path: filepath.Clean(file.Name()), Size: int64(len(content))}}
	if text := string(content); utf8.ValidString(text) && !strings.ContainsRune(text, 0) {
		result.Text = &text
	} else {
		result.Bytes = content
	}
	return result, nil
}

type putParams struct {
	filecopy.Params
	// These are for a file that comes without a stream.
	Text   *string `json:"text"`
	Base64 *string `json:"base64"`
	Mode   string  `json:"mode"`
}

// put is file.put. Without a stream it is quick, so the next command starts only
// once the file is there.
func (f files) put(ctx context.Context, invocation client.Invocation) ([]byte, error) {
	var params putParams
	if err := readParams(invocation.Params, &params); err != nil {
		return nil, err
	}
	place, err := f.folders.Destination(params.Path, params.Name)
	if err != nil {
		return nil, cannot("write", params.Path, err)
	}
	defer place.Folder.Close()
	result, oldMode := filecopy.Result{Path: place.Path()}, place.Mode()
	if invocation.Stream != nil {
		invocation.Started()
		result.Size, err = filecopy.Receive(invocation.Stream, place.Folder, place.Name)
	} else {
		result.Size, err = putInline(place, params)
	}
	if err != nil {
		return nil, cannot("write", place.Path(), err)
	}
	if mode := place.Mode(); oldMode != "" && mode != oldMode {
		result.Mode, result.ReplacedMode = mode, oldMode
	}
	f.written(ctx)
	return json.Marshal(result, peerjson.Lenient)
}

func putInline(place filecopy.Place, params putParams) (size int64, err error) {
	content, err := contentOf(params.Text, params.Base64)
	if err != nil {
		return 0, err
	}
	mode, err := modeFor(place, params.Mode)
	if err != nil {
		return 0, err
	}
	return int64(len(content)), filecopy.Write(place.Folder, place.Name, content, mode)
}

func contentOf(text, encoded *string) (content []byte, err error) {
	switch {
	case (text == nil) == (encoded == nil):
		return nil, errors.New(`give the content as either text or base64, or copy a file with "nodegate nodes cp"`)
	case text != nil:
		content = []byte(*text)
	default:
		content, err = base64.StdEncoding.DecodeString(*encoded)
	}
	if len(content) > declared.MaxInlineFile {
		return nil, errNeedsStream
	}
	return content, err
}

// modeFor returns the bits that were asked for, or else those of the file that
// is replaced, or else 0600.
func modeFor(place filecopy.Place, asked string) (fs.FileMode, error) {
	if asked != "" {
		bits, err := strconv.ParseUint(asked, 8, 9)
		if err != nil {
			return 0, errors.New(`mode must be permission bits in octal, such as "644"`)
		}
		return fs.FileMode(bits), nil
	}
	if old, err := place.Folder.Lstat(place.Name); err == nil && old.Mode().IsRegular() {
		return old.Mode().Perm(), nil
	}
	return 0o600, nil
}
