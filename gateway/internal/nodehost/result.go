package nodehost

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/client"
	"github.com/nodegate/nodegate/gateway/internal/media/filetype"
)

const (
	// pieceSize is how much output one step reads.
	pieceSize     = 32 << 10
	byteOrderMark = "\uFEFF"
)

var errNotText = errors.New("the output is not UTF-8")

// resultOf returns a script's output as JSON: as it is if it is JSON, a photo or
// video as phones give one, and anything else as {"text"} or {"base64"}. The
// Result owns the spool, which is closed if there is none.
func resultOf(output *spool) (client.Result, error) {
	start, end, err := trimmedBounds(output)
	switch {
	case errors.Is(err, errNotText):
		return binaryResult{output}, nil
	case err != nil:
		return nil, errors.Join(fmt.Errorf("cannot read the output back: %w", err), output.Close())
	case start == end, peerjson.ValidateStream(output.section(start, end)) == nil:
		return jsonResult{output, start, end}, nil
	default:
		return textResult{output}, nil
	}
}

// trimmedBounds returns where the output lies without a byte order mark and the
// white space around it, or errNotText.
func trimmedBounds(output *spool) (start, end int64, err error) {
	var offset int64
	if bytes.HasPrefix(output.head, []byte(byteOrderMark)) {
		offset = int64(len(byteOrderMark))
	}
	err = eachTextPiece(output.section(offset, output.size), func(piece []byte) error {
		if !utf8.Valid(piece) {
			return errNotText
		}
		if content := bytes.TrimRightFunc(piece, unicode.IsSpace); len(content) > 0 {
			if end == 0 {
				start = offset + int64(len(content)-len(bytes.TrimLeftFunc(content, unicode.IsSpace)))
			}
			end = offset + int64(len(content))
		}
		offset += int64(len(piece))
		return nil
	})
	return start, end, err
}

// eachTextPiece passes on all of text, in pieces that split no character.
func eachTextPiece(text *io.SectionReader, use func(piece []byte) error) error {
	buffer := make([]byte, min(pieceSize, text.Size()))
	for offset := int64(0); offset < text.Size(); {
		piece := buffer[:min(pieceSize, text.Size()-offset)]
		if _, err := text.ReadAt(piece, offset); err != nil {
			return err
		}
		if offset+int64(len(piece)) < text.Size() {
			piece = withoutLastCharacter(piece)
		}
		if err := use(piece); err != nil {
			return err
		}
		offset += int64(len(piece))
	}
	return nil
}

// withoutLastCharacter cuts off what may go on in the next piece.
func withoutLastCharacter(piece []byte) []byte {
	for cut := len(piece) - 1; cut >= len(piece)-utf8.UTFMax; cut-- {
		if utf8.RuneStart(piece[cut]) {
			return piece[:cut]
		}
	}
	return piece
}

// jsonResult is output that is JSON, or empty, from start to end.
type jsonResult struct {
	*spool
	start, end int64
}

func (r jsonResult) WriteJSON(w io.Writer) error {
	_, err := io.Copy(w, r.section(r.start, r.end))
	return err
}

type textResult struct{ *spool }

func (r textResult) WriteJSON(w io.Writer) error {
	if _, err := io.WriteString(w, `{"text":"`); err != nil {
		return err
	}
	var quoted []byte
	err := eachTextPiece(r.section(0, r.size), func(piece []byte) error {
		quoted, _ = jsontext.AppendQuote(quoted[:0], piece) // It is valid UTF-8.
		_, err := w.Write(quoted[1 : len(quoted)-1])
		return err
	})
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, `"}`)
	return err
}

type binaryResult struct{ *spool }

func (r binaryResult) WriteJSON(w io.Writer) error {
	out := bufio.NewWriterSize(w, pieceSize) // It keeps its first error for Flush.
	_, _ = out.WriteString("{")
	if names := filetype.Names(filetype.Of(r.section(0, r.size))); names != nil {
		_, _ = fmt.Fprintf(out, `"format":%q,`, names[0])
	}
	if width, height := filetype.ImageSize(r.section(0, r.size)); width > 0 && height > 0 {
		_, _ = fmt.Fprintf(out, `"width":%d,"height":%d,`, width, height)
	}
	_, _ = out.WriteString(`"base64":"`)
	encoder := base64.NewEncoder(base64.StdEncoding, out)
	if _, err := io.Copy(encoder, r.section(0, r.size)); err != nil {
		return err
	}
	_ = encoder.Close()
	_, _ = out.WriteString(`"}`)
	return out.Flush()
}
