package frames

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/peerjson"
)

// Decode replaces f with the frame in line. Params and Payload point into
// line; see [Payload.Take]. The error is fit for the peer to read.
func (f *Frame) Decode(line []byte) error {
	*f = Frame{}
	if err := peerjson.CheckDepth(line); err != nil {
		return err
	}
	if err := f.decodeEnvelope(line); err != nil {
		return peerjson.Explain(err)
	}
	switch f.Type {
	case "":
		return errors.New(`a frame needs a "type"`)
	case TypeHello, TypePairRequest, TypeHelloOK, TypePairOK, TypeError:
		return f.decodeHandshake(line)
	}
	return nil
}

const maxWorkTimeMs = 24 * 60 * 60 * 1000

func (f *Frame) decodeHandshake(line []byte) error {
	var body struct {
		Declaration
		Welcome
		Token   string `json:"token"`
		Invite  string `json:"invite"`
		Code    Code   `json:"code"`
		Message string `json:"message"`
		// Another client may use these names otherwise, and must still get in.
		Features   any `json:"features"`
		WorkTimeMs any `json:"workTimeMs"`
	}
	err := peerjson.Unmarshal(line, &body)
	f.Declaration, f.Welcome = body.Declaration, body.Welcome
	f.Token, f.Invite = body.Token, body.Invite
	f.Code, f.Message = body.Code, body.Message
	features, _ := body.Features.([]any)
	for _, feature := range features {
		if name, ok := feature.(string); ok {
			f.Features = append(f.Features, name)
		}
	}
	if workTime, ok := body.WorkTimeMs.(float64); ok && workTime > 0 {
		f.WorkTimeMs = int64(min(workTime, maxWorkTimeMs))
	}
	return err
}

// lineDecoder reads a line in place, as the library does with a bytes.Buffer.
type lineDecoder struct {
	jsontext.Decoder
	line bytes.Buffer
	// Types and names mostly repeat, and then cost no allocation.
	lastType Type
	lastName string
}

var lineDecoders = sync.Pool{New: func() any { return new(lineDecoder) }}

// decodeEnvelope checks the whole line, and takes the members of all but the
// handshake. It goes by tokens, since reflection would dominate a small request.
func (f *Frame) decodeEnvelope(line []byte) error {
	d := lineDecoders.Get().(*lineDecoder)
	if len(line) <= SharedBufferSize { // Or the pool would keep a video alive.
		defer lineDecoders.Put(d)
	}
	d.line = *bytes.NewBuffer(line)
	d.Reset(&d.line, peerjson.Lenient)
	if open, err := d.ReadToken(); err != nil || open.Kind() != '{' {
		return cmp.Or(peerjson.Validate(line), errors.New("the JSON must be an object"))
	}
	// Embedded JSON comes as text inside a string, or as a plain value.
	var paramsText, params, payloadText, payload peerjson.Borrowed
	for d.PeekKind() != '}' {
		quoted, err := d.ReadValue()
		if err != nil {
			return err
		}
		switch name := peerjson.Content(quoted); string(name) {
		case "type":
			f.Type, err = readText(d, name, &d.lastType)
		case "id":
			err = (*peerjson.ID)(&f.ID).UnmarshalJSONFrom(&d.Decoder)
		case "method":
			f.Method, err = readText(d, name, &d.lastName)
		case "command":
			f.Command, err = readText(d, name, &d.lastName)
		case "event":
			f.Event, err = readText(d, name, &d.lastName)
		case "paramsJSON":
			err = paramsText.UnmarshalJSONFrom(&d.Decoder)
		case "params":
			err = params.UnmarshalJSONFrom(&d.Decoder)
		case "payloadJSON":
			err = payloadText.UnmarshalJSONFrom(&d.Decoder)
		case "payload":
			err = payload.UnmarshalJSONFrom(&d.Decoder)
		case "ok":
			f.OK, err = readAs[bool](d, name)
		case "error":
			f.Error, err = readAs[*Error](d, name)
		case "stream":
			var value jsontext.Value
			value, err = d.ReadValue()
			f.Stream = value.Kind() == 't'
		case "credit":
			f.Credit, err = readCount(d)
		case "fd":
			*(*int)(&f.FD), err = readCount(d)
		case "size":
			f.Size, err = readCount(d)
		default:
			_, err = d.ReadValue()
		}
		if err != nil {
			return err
		}
	}
	f.Params, f.Payload = payloadFrom(paramsText, params), payloadFrom(payloadText, payload)
	if _, err := d.ReadToken(); err != nil || len(bytes.TrimLeft(d.UnreadBuffer(), " \t\r\n")) > 0 {
		return peerjson.Validate(line)
	}
	return nil
}

func readText[T ~string](d *lineDecoder, name []byte, last *T) (T, error) {
	value, err := d.ReadValue()
	if err != nil || value.Kind() == 'n' {
		return "", err
	} else if value.Kind() != '"' {
		return "", fmt.Errorf("%q must be a string", name)
	}
	if text := peerjson.Content(value); string(text) != string(*last) {
		*last = T(text)
	}
	return *last, nil
}

// readCount gives -1 for what is no count, since another client may use the name otherwise.
func readCount(d *lineDecoder) (int, error) {
	value, err := d.ReadValue()
	if count, notNumber := strconv.Atoi(string(value)); notNumber == nil && count >= 0 {
		return count, err
	}
	return -1, err
}

func readAs[T any](d *lineDecoder, name []byte) (into T, _ error) {
	value, err := d.ReadValue()
	if err != nil {
		return into, err
	}
	if err := peerjson.Unmarshal(value, &into); err != nil {
		return into, fmt.Errorf("in %q, %w", name, err)
	}
	return into, nil
}
