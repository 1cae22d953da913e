package peerjson_test

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/peerjson"
)

// A stream gives what the library gives for the whole text, wherever reads split it.
func FuzzStreamsAgreeWithTheLibrary(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,"b\n",{"c":null}]} `, `"\ud83d\ude00\ud83d\ud83d\ude00\ud83d"`, `"é😀` + "\xff\xe2\x82" + `\\\/"`, `"\ud83d\u00"`, `"\x"`,
		`"a` + "\x01" + `"`, `[1 2]`, `1 2`, ``, `"`, `{"a":1,"a":2}`, `"0123456789abcdef\"0123456789"`, `1 "`,
		strings.Repeat("[", 129) + strings.Repeat("]", 129), `"` + strings.Repeat(`€\ud83d\ude00`, 6000) + `"`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		valid := peerjson.Validate(text) == nil
		for _, split := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader} {
			if err := peerjson.ValidateStream(split(bytes.NewReader(text))); (err == nil) != valid {
				t.Fatalf("the stream gives %v, but valid is %t", err, valid)
			}
			var got bytes.Buffer
			if err := peerjson.CopyQuoted(&got, split(bytes.NewReader(text))); err != nil || got.String() != string(peerjson.AppendQuoted(nil, text)) {
				t.Fatalf("quoted as %q, %v", got.Bytes(), err)
			}
			quoted := jsontext.Value(bytes.TrimSpace(text))
			if !valid || quoted.Kind() != '"' {
				continue
			}
			got.Reset()
			err := peerjson.CopyUnquoted(&got, peerjson.NewStream(split(bytes.NewReader(quoted[1:]))))
			if want := peerjson.Unquote(quoted); err != nil || !bytes.Equal(got.Bytes(), want) {
				t.Fatalf("unquoted as %q, %v; want %q", got.Bytes(), err, want)
			}
		}
	})
}
