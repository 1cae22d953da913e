package frames_test

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/frames/peerjson"
)

func decode(t testing.TB, line string) frames.Frame {
	t.Helper()
	var f frames.Frame
	if err := f.Decode([]byte(line)); err != nil {
		t.Fatalf("Decode(%.200q): %v", line, err)
	}
	return f
}

func TestDecodeTakesWhatClientsSend(t *testing.T) {
	for _, c := range []struct{ name, line, canonical string }{
		{"numeric id", `{"type":"ping","id":17}`, `{"type":"ping","id":"17"}`},
		{"type last, unknown fields", `{"x":[{"y":1}],"id":"a","type":"ping"}`, `{"type":"ping","id":"a"}`},
		{"nulls", `{"type":"hello","nodeId":"n","token":null,"caps":null,"permissions":null,"id":null}`, `{"type":"hello","nodeId":"n"}`},
		{"null params", `{"type":"req","id":"1","method":"health","paramsJSON":null}`, `{"type":"req","id":"1","method":"health"}`},
		{"half a surrogate pair", `{"type":"hello","nodeId":"a\ud83d"}`, `{"type":"hello","nodeId":"a\ufffd"}`},
		{"characters beyond ASCII", `{"type":"hello","nodeId":"Büro 😀"}`, `{"type":"hello","nodeId":"B\u00fcro \ud83d\ude00"}`},
		{"repeated key", `{"type":"ping","id":"a","id":"b"}`, `{"type":"ping","id":"b"}`},
		{"payload object", `{"type":"invoke-res","id":"1","ok":true,"payload":{"a":"é"}}`, `{"type":"invoke-res","id":"1","ok":true,"payloadJSON":"{\"a\":\"\u00e9\"}"}`},
		{"payload string", `{"type":"event","event":"e","payload":"hi"}`, `{"type":"event","event":"e","payloadJSON":"\"hi\""}`},
		{"both payloads", `{"type":"event","event":"e","payloadJSON":"1","payload":2}`, `{"type":"event","event":"e","payloadJSON":"1"}`},
		{"failure", `{"type":"res","id":"1","error":{"code":"X","retryable":true}}`, `{"type":"res","id":"1","ok":false,"error":{"code":"X","message":""}}`},
		{"required fields", `{"type":"hello-ok"}`, `{"type":"hello-ok","serverName":""}`},
	} {
		f := decode(t, c.line)
		if got := string(f.Line()); got != c.canonical+"\n" {
			t.Errorf("%s: got %s want %s", c.name, got, c.canonical)
		}
	}
}

func TestDecodeNamesTheCause(t *testing.T) {
	deep := func(n int) string {
		return `{"type":"ping","x":` + strings.Repeat("[", n) + strings.Repeat("]", n) + "}"
	}
	decode(t, deep(peerjson.MaxDepth-1))
	for line, want := range map[string]string{
		`{"type":"ping"`:                    "invalid JSON at byte 14",
		`[1]`:                               "the JSON must be an object",
		`null`:                              "the JSON must be an object",
		`{"type":"ping"} {}`:                "invalid JSON at byte 16",
		`{"type":"ping",}`:                  "invalid JSON at byte 14",
		`{"type":"req","method":1}`:         `"method" must be a string`,
		`{"type":"res","error":{"code":1}}`: `in "error", "code" must be a string`,
		`{"TYPE":"ping"}`:                   `needs a "type"`,
		`{"type":"ping","id":{}}`:           `"id" must be a string`,
		`{"type":"hello","commands":"a"}`:   `"commands" must be an array`,
		deep(peerjson.MaxDepth):             "more than 128 deep",
	} {
		var f frames.Frame
		if err := f.Decode([]byte(line)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Decode(%.40q) = %v, want %q", line, err, want)
		}
	}
}

// The standard library is the oracle for escapes that straddle the cuts of
// the in-place unquoting.
func TestLongPayloadUnquotesLikeAShortOne(t *testing.T) {
	atoms := []string{`a`, `é`, `😀`, `\\`, `\"`, `\/`, `\n`, `\u00e9`, `\ud83d\ude00`, `\uD83D\uDE00`, `\ud83d`, `\\ud83d`, `u`, "\xff"}
	rapid.Check(t, func(t *rapid.T) {
		pattern := strings.Join(rapid.SliceOfN(rapid.SampledFrom(atoms), 1, 8).Draw(t, "pattern"), "")
		padding := strings.Repeat("x", rapid.IntRange(1, 24).Draw(t, "offset"))
		quoted := `"` + padding + strings.Repeat(pattern, 2*frames.SharedBufferSize/len(pattern)+20) + `x"`
		var want string
		var f frames.Frame
		if err := errors.Join(stdjson.Unmarshal([]byte(quoted), &want), f.Decode([]byte(`{"type":"event","payloadJSON":`+quoted+`}`))); err != nil {
			t.Fatal(err)
		}
		if string(f.Payload.Take()) != want {
			t.Fatal("the text differs from encoding/json's")
		}
	})
}

func TestLongPayloadIsNotCopied(t *testing.T) {
	line := []byte(`{"type":"invoke-res","payloadJSON":"{\"base64\":\"` + strings.Repeat(`QUJD\\/`, 1<<16) + `\"}"}`)
	var f frames.Frame
	if err := f.Decode(line); err != nil {
		t.Fatal(err)
	}
	if text := f.Payload.Take(); &text[0] != &line[len(`{"type":"invoke-res","payloadJSON":`)] {
		t.Error("Take moved the payload out of its line")
	}
}

func readAll(r *frames.Reader) (lines []string, err error) {
	for {
		line, err := r.ReadLine()
		if err != nil {
			return lines, err
		}
		lines = append(lines, string(line))
		r.Shrink()
	}
}

type chunked struct {
	io.Reader
	size int
}

func (c chunked) Read(p []byte) (int, error) { return c.Reader.Read(p[:min(len(p), c.size)]) }

func TestLinesDoNotDependOnPackets(t *testing.T) {
	lengths := []int{0, 1, 2, 127, 128, 129, 5000, frames.SharedBufferSize / 2, 3 * frames.SharedBufferSize}
	rapid.Check(t, func(t *rapid.T) {
		var stream strings.Builder
		var want []string
		for i, n := range rapid.SliceOfN(rapid.SampledFrom(lengths), 0, 8).Draw(t, "lengths") {
			line := strings.Repeat(string(rune('à'+i)), n)
			stream.WriteString(line + rapid.SampledFrom([]string{"\n", "\r\n", "\n\n"}).Draw(t, "end"))
			if n > 0 {
				want = append(want, line)
			}
		}
		source := chunked{iotest.DataErrReader(strings.NewReader(stream.String())), rapid.SampledFrom([]int{7, 255, 1460, 1 << 20}).Draw(t, "packet")}
		got, err := readAll(frames.NewReader(source, frames.MaxLine(1<<20)))
		if !errors.Is(err, io.EOF) || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %d lines and %v, want %d lines", len(got), err, len(want))
		}
	})
}

func TestLineLimitIsExact(t *testing.T) {
	for _, limit := range []int{100, frames.SharedBufferSize, 100_000} {
		fits := strings.Repeat("x", limit-1) + "\n"
		got, err := readAll(frames.NewReader(strings.NewReader("a\n"+fits+"y"+fits), frames.MaxLine(limit)))
		if _, tooLong := errors.AsType[*frames.TooLongError](err); len(got) != 2 || !tooLong {
			t.Errorf("limit %d: got %d lines and %v, want 2 and a TooLongError", limit, len(got), err)
		}
	}
}

func FuzzFrameSurvivesEncoding(f *testing.F) {
	f.Add(`{"type":"hello","nodeId":"é","token":"t","commands":["a"],"permissions":{"camera":true}}`)
	f.Add(`{"type":"invoke-res","id":1,"ok":true,"payload":{"a":"\ud83d"}}`)
	f.Add(`{"\u0074ype":"req","method":"a\n","method":null,"command":"é","event":"e","params":[]} `)
	f.Add(`{"type":"res","id":"1","error":{"code":"X","message":"y","details":{"a":1}}}`)
	f.Fuzz(func(t *testing.T, line string) {
		var first frames.Frame
		var members map[string]stdjson.RawMessage
		text := []byte(line)
		err, oracleErr := first.Decode(text), stdjson.Unmarshal([]byte(line), &members)
		if string(text) != line || err == nil && oracleErr != nil || err != nil && oracleErr == nil && strings.HasPrefix(err.Error(), "invalid JSON") {
			t.Fatalf("left %q and said %v, where encoding/json says %v", text, err, oracleErr)
		} else if err != nil {
			return
		}
		for name, got := range map[string]string{"type": string(first.Type), "method": first.Method, "command": first.Command, "event": first.Event} {
			var want string
			if _ = stdjson.Unmarshal(members[name], &want); got != want { // One that is missing is empty.
				t.Fatalf("%s is %q, and for encoding/json %q", name, got, want)
			}
		}
		encoded := first.Line()
		if bytes.IndexFunc(encoded, func(r rune) bool { return r > 127 || r == '\n' }) != len(encoded)-1 {
			t.Fatalf("not one ASCII line: %q", encoded)
		}
		second := decode(t, string(encoded))
		var a, b any
		if err := errors.Join(stdjson.Unmarshal(encoded, &a), stdjson.Unmarshal(second.Line(), &b)); err != nil || !reflect.DeepEqual(a, b) {
			t.Fatalf("%s became %s (%v)", encoded, second.Line(), err)
		}
	})
}

func BenchmarkDecodeRequest(b *testing.B) {
	line := []byte(`{"type":"req","id":"12345","method":"voicewake.get","paramsJSON":"{}"}`)
	var f frames.Frame
	b.ReportAllocs()
	for b.Loop() {
		if err := f.Decode(line); err != nil {
			b.Fatal(err)
		}
	}
}

func FuzzReaderSplitsLikeTheLibrary(f *testing.F) {
	f.Add([]byte("a\r\n\n b \nrest"), uint8(1), uint16(1), uint32(100))
	f.Add([]byte("xxxxxxxx"), uint8(200), uint16(9000), uint32(70_000))
	f.Fuzz(func(t *testing.T, piece []byte, packet uint8, repeats uint16, limit uint32) {
		stream := append(bytes.Repeat(piece, 1+int(repeats)%(1+200_000/(1+len(piece)))), "\nend\n"...)
		var want []string
		wantErr := io.EOF.Error()
		for line := range bytes.Lines(stream) {
			if len(line) > int(limit>>8)+1 {
				wantErr = "longer than the limit"
				break
			}
			if line = bytes.TrimSpace(line); len(line) > 0 {
				want = append(want, string(line))
			}
		}
		got, err := readAll(frames.NewReader(chunked{bytes.NewReader(stream), 1 + int(packet)*int(packet)}, frames.MaxLine(limit>>8+1)))
		if !strings.Contains(err.Error(), wantErr) || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %d lines and %v, want %d and %s", len(got), err, len(want), wantErr)
		}
	})
}
