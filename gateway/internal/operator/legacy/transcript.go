package legacy

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/chat"
	"github.com/nodegate/nodegate/gateway/internal/chat/agent"
	"github.com/nodegate/nodegate/gateway/internal/chat/transcript"
)

const (
	maxLine = 256 << 20
	// batchSize is how much of a transcript is in memory at a time.
	batchSize = 1 << 20
)

type oldLine struct {
	Timestamp any         `json:"timestamp"`
	Message   *oldMessage `json:"message"`
}

// oldMessage takes the spellings of a message that phones could not read, too.
type oldMessage struct {
	agent.Message
	Content   oldContent `json:"content"`
	Timestamp any        `json:"timestamp"`
}

type oldContent []oldPart

type oldPart struct {
	agent.Part
	Data string `json:"data"`
}

func (c *oldContent) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() != '"' {
		return json.UnmarshalDecode(decoder, (*[]oldPart)(c))
	}
	*c = oldContent{{Part: agent.Part{Type: agent.PartText}}}
	return json.UnmarshalDecode(decoder, &(*c)[0].Text)
}

func millisOf(timestamp any) int64 {
	if at, err := time.Parse(time.RFC3339, fmt.Sprint(timestamp)); err == nil {
		return at.UnixMilli()
	}
	millis, _ := timestamp.(float64)
	return int64(millis)
}

// parseLine returns nil for a line that holds no message.
func parseLine(text []byte) (*agent.Message, error) {
	var line oldLine
	if err := peerjson.Unmarshal(text, &line); err != nil || line.Message == nil {
		return nil, err
	}
	message := line.Message.Message
	message.Timestamp = cmp.Or(millisOf(line.Message.Timestamp), millisOf(line.Timestamp))
	for _, part := range line.Message.Content {
		part.Content = cmp.Or(part.Content, part.Data)
		message.Content = append(message.Content, part.Part)
	}
	if message.Role == "" {
		return nil, errors.New("the message has no role")
	}
	return &message, nil
}

// copyTranscript passes a file's messages to keep in batches. A broken line is
// counted, and the rest is kept.
func (im *importer) copyTranscript(path string, keep func([]transcript.Entry) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	lines := bufio.NewScanner(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, 64<<10), maxLine)
	var batch []transcript.Entry
	var broken []int
	number, size, turn := 0, 0, int64(1)
	for lines.Scan() {
		number, size = number+1, size+len(lines.Bytes())+1
		if message, err := parseLine(lines.Bytes()); err != nil && len(bytes.TrimSpace(lines.Bytes())) > 0 {
			if im.report.BrokenLines++; len(broken) < 10 {
				broken = append(broken, number)
			}
		} else if message != nil {
			if im.report.Messages++; message.Role == agent.RoleUser {
				turn++
			}
			batch = append(batch, chat.NewEntry(turn, *message))
		}
		if size >= batchSize {
			if err := cmp.Or(keep(batch), im.advance(size)); err != nil {
				return err
			}
			batch, size = nil, 0
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("%s: line %d: %w", path, number+1, err)
	}
	if broken != nil {
		im.report.leave("broken lines of %s, the first of them %v", path, broken)
	}
	return cmp.Or(keep(batch), im.advance(size))
}
