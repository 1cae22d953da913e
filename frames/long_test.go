package frames_test

import (
	"bytes"
	stdjson "encoding/json"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/nodegate/nodegate/frames"
)

// meaning returns what JSON text says, or the text itself if it is not JSON.
func meaning(text []byte) (value any) {
	if len(bytes.TrimSpace(text)) > 0 && stdjson.Unmarshal(text, &value) != nil {
		return string(bytes.TrimSpace(text))
	}
	return value
}

func written(body io.Writer) []byte {
	if body == nil {
		return nil
	}
	return body.(*bytes.Buffer).Bytes()
}

func FuzzLongLineMeansWhatAShortOneDoes(f *testing.F) {
	f.Add(`{"type":"invoke-res","id":"1","ok":true,"payloadJSON":"{\"a\":\"\\u00e9\u00e9\\n\"}"}`)
	f.Add(`{"payload":{"a":["}",{"type":"x"}]},"ok":true,"id":7,"type":"invoke-res"}`)
	f.Add(`{"type":"invoke-res","id":"1","ok":false,"payloadJSON":null,"error":{"code":"X","message":"y"}}`)
	f.Add(` { "type" : "req" , "other" : {"params":1} , "id":"a", "method":"m", "p\u0061rams" : [ 1 , 2 ] } `)
	f.Add(`{"type":"event","event":"e","payloadJSON":"not JSON \ud83d\ude00"}`)
	f.Add(`{"type":"req","id":"a","method":"m","params":{"a":1},"paramsJSON":"{\"b\":2}"}`)
	f.Fuzz(func(t *testing.T, line string) {
		var short, long frames.Frame
		if !utf8.ValidString(line) || len(line) > 10_000 || strings.Count(line, `"pa`) > 4 || short.Decode([]byte(line)) != nil {
			return
		}
		if short.Type != frames.TypeInvokeRes && short.Type != frames.TypeRequest && short.Type != frames.TypeEvent {
			return
		}
		bodies, err := long.DecodeLong(iotest.OneByteReader(strings.NewReader(line)), func() io.Writer { return new(bytes.Buffer) })
		if err != nil {
			t.Fatal(err)
		}
		got := []any{long.Type, long.ID, long.OK, long.Method, long.Event, long.Error, meaning(written(bodies.Params)), meaning(written(bodies.Payload))}
		want := []any{short.Type, short.ID, short.OK, short.Method, short.Event, short.Error, meaning(short.Params.Take()), meaning(short.Payload.Take())}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v, want %#v", got, want)
		}
	})
}
