package nodehost

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nodegate/nodegate/frames/peerjson"
)

const (
	// maxInputLine leaves room for the spaces in a value, which are not stored.
	maxInputLine = 256 << 10
	// burstLines is the most lines that share one write to the disk.
	burstLines = 4096
)

var (
	errLongLine   = errors.New("a reading's value may have 16 KiB as JSON, and this has over 256 KiB")
	errUnfinished = errors.New(`it is only the start of a JSON object or list: put each on one line, as "jq -c ." does`)
)

// EmitLines stores each line that is not blank as a reading, as soon as it has come, and
// returns how many. A line that cannot be a reading is skipped with a warning, so that
// it does not end a pipe that runs for months, and makes EmitLines fail at the end.
func (e *Emitter) EmitLines(ctx context.Context, input io.Reader) (stored int, _ error) {
	lines := bufio.NewReaderSize(asUTF8(input), maxInputLine)
	var burst [][]byte
	var burstStart, skipped int
	var inUnfinished bool
	for number := 1; ; number++ {
		var value []byte
		line, readErr, valueErr := nextLine(lines)
		switch text := bytes.TrimSpace(line); {
		case len(text) == 0:
		case inUnfinished && strings.IndexByte(" \t\"}]", line[0]) >= 0: // These begin the further lines of indented JSON.
			skipped++
			inUnfinished = line[0] != '}' && line[0] != ']'
		case isUnfinishedJSON(text):
			inUnfinished, valueErr = true, errUnfinished
		default:
			inUnfinished = false
			value, valueErr = e.valueOf(text)
		}
		if valueErr != nil {
			skipped++
			e.warn("line %d is skipped: %v", number, valueErr)
		}
		if value != nil {
			if burst == nil {
				burstStart = number
			}
			burst = append(burst, value)
		}
		if burst != nil && (len(burst) == burstLines || readErr != nil || !hasWholeLine(lines)) {
			if err := e.store(ctx, burst); err != nil {
				return stored, fmt.Errorf("stopped at line %d: %w", burstStart, err)
			}
			stored += len(burst)
			burst = nil
		}
		switch {
		case readErr == nil:
		case !errors.Is(readErr, io.EOF):
			return stored, fmt.Errorf("cannot read line %d: %w", number, readErr)
		case skipped > 0:
			return stored, fmt.Errorf("%d lines were skipped, and %d are stored", skipped, stored)
		default:
			return stored, nil
		}
	}
}

// nextLine returns nil for a line that is too long or broken off by a failure.
func nextLine(lines *bufio.Reader) (line []byte, readErr, valueErr error) {
	line, readErr = lines.ReadSlice('\n')
	for errors.Is(readErr, bufio.ErrBufferFull) {
		line, valueErr = nil, errLongLine
		_, readErr = lines.ReadSlice('\n')
	}
	if valueErr != nil || readErr != nil && !errors.Is(readErr, io.EOF) {
		return nil, readErr, valueErr
	}
	return bytes.TrimPrefix(line, []byte("\uFEFF")), readErr, nil
}

func isUnfinishedJSON(text []byte) bool {
	if text[0] != '{' && text[0] != '[' {
		return false
	}
	_, err := jsontext.NewDecoder(bytes.NewBuffer(text), peerjson.Lenient).ReadValue()
	return errors.Is(err, io.ErrUnexpectedEOF)
}

// hasWholeLine reports whether another line can be read without waiting.
func hasWholeLine(lines *bufio.Reader) bool {
	buffered, _ := lines.Peek(lines.Buffered()) // It is there.
	return bytes.IndexByte(buffered, '\n') >= 0
}

// asUTF8 decodes the UTF-16 of Windows' tools. It looks at only one byte, which no
// UTF-8 has, because a short first line must not wait for more.
func asUTF8(input io.Reader) io.Reader {
	buffered := bufio.NewReader(input)
	first, err := buffered.Peek(1)
	if errors.Is(err, io.EOF) { // A terminal says so only once.
		return bytes.NewReader(nil)
	}
	if err == nil && first[0] >= 0xFE {
		return transform.NewReader(buffered, unicode.BOMOverride(transform.Nop))
	}
	return buffered
}
