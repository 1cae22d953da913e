package openclaw

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
	"weak"
)

const upgradeRequest = "GET / HTTP/1.1\r\nHost: 127.0.0.1:1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" +
	"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"

// dribble is a client that has sent all of its input, of which a read gets at most step bytes.
type dribble struct {
	net.Conn
	input  string
	step   int
	output bytes.Buffer
}

func (d *dribble) Read(p []byte) (int, error) {
	if d.input == "" {
		return 0, io.EOF
	}
	n := copy(p[:min(len(p), d.step)], d.input)
	d.input = d.input[n:]
	return n, nil
}

func (d *dribble) Write(p []byte) (int, error) { return d.output.Write(p) }
func (d *dribble) Close() error                { return nil }

func open(t *testing.T, client *dribble, filler func()) *messageLines {
	lines, err := accept(strings.NewReader(upgradeRequest+"\r\n"), client, filler)
	if err != nil {
		t.Fatal(err)
	}
	return lines
}

// readMessages returns the whole messages in frames, and how many fillers came with them.
func readMessages(t *testing.T, frames string, step, bufferSize int) (messages []string, fillers int) {
	lines := open(t, &dribble{input: frames, step: step}, func() { fillers++ })
	defer lines.Close()
	var text []byte
	for buffer := make([]byte, bufferSize); ; {
		n, err := lines.Read(buffer)
		text = append(text, buffer[:n]...)
		if err != nil && n == 0 { // The bridge too reads on after an error that comes with bytes.
			break
		}
	}
	messages = strings.Split(string(text), "\n")
	return messages[:len(messages)-1], fillers
}

// These frames are masked with zeros.
const (
	wholeFrame = "\x81\x83\x00\x00\x00\x00{\n}"
	firstFrame = "\x02\x81\x00\x00\x00\x00{"
	lastFrame  = "\x80\x81\x00\x00\x00\x00}"
	pingFrame  = "\x89\x80\x00\x00\x00\x00"
	pongFrame  = "\x8a\x80\x00\x00\x00\x00"
	emptyFrame = "\x81\x80\x00\x00\x00\x00"
	closeFrame = "\x88\x80\x00\x00\x00\x00"
)

func TestFramesBecomeLines(t *testing.T) {
	for name, c := range map[string]struct {
		frames  string
		want    []string
		fillers int
	}{
		"in pieces, around a ping": {wholeFrame + firstFrame + pingFrame + lastFrame, []string{"{ }", "{}"}, 1},
		"nothing but fillers":      {pongFrame + emptyFrame, []string{""}, 2},
		"cut between two frames":   {firstFrame, nil, 0},
		"cut behind a header":      {wholeFrame[:6], nil, 0},
		"behind a close":           {closeFrame + wholeFrame, nil, 0},
		"one within another":       {firstFrame + emptyFrame + lastFrame, nil, 0},
	} {
		if got, fillers := readMessages(t, c.frames, 100, 100); !slices.Equal(got, c.want) || fillers != c.fillers {
			t.Errorf("%s: got %q and %d fillers, want %q and %d", name, got, fillers, c.want, c.fillers)
		}
	}
}

func TestAClosedSocketLetsGoOfItsConnection(t *testing.T) {
	client := new(dribble)
	remains := weak.Make(client)
	_ = open(t, client, nil).Close()
	for range 3 {
		runtime.GC()
	}
	if remains.Value() != nil {
		t.Error("the connection is still in memory")
	}
}

// Frames give the same messages wherever the reads split them, below and above.
func FuzzMessages(f *testing.F) {
	f.Add(wholeFrame+firstFrame+pingFrame+lastFrame+emptyFrame+closeFrame, uint8(0), uint8(2))
	f.Add("\x82\xfe\x01\x2cmask"+strings.Repeat("g", 300)+pongFrame+firstFrame, uint8(6), uint8(99))
	f.Add("\x81\xff\x7f\xff\xff\xff\xff\xff\xff\xffmask{}", uint8(3), uint8(0))
	f.Fuzz(func(t *testing.T, frames string, step, bufferSize uint8) {
		whole, _ := readMessages(t, frames, len(frames), len(frames)+1)
		if split, _ := readMessages(t, frames, 1+int(step), 1+int(bufferSize)); !slices.Equal(whole, split) {
			t.Errorf("in one read the messages are %q, and in pieces %q", whole, split)
		}
	})
}

// A request gets one HTTP response, the same wherever the reads split it, and no page of
// another origin gets a socket.
func FuzzUpgrade(f *testing.F) {
	for _, header := range []string{"", "Origin: http://127.0.0.1:1\r\n", "Origin: https://page.example\r\n", "Sec-WebSocket-Extensions: permessage-deflate\r\n"} {
		f.Add(upgradeRequest+header+"\r\n", uint8(0))
	}
	f.Add("POST /x HTTP/1.0\r\nContent-Length: 2\r\n\r\n{}", uint8(4))
	f.Fuzz(func(t *testing.T, text string, step uint8) {
		status := func(step int) int {
			client := &dribble{input: text, step: step}
			lines, refusal := accept(client, client, nil)
			if refusal == nil {
				defer lines.Close()
			}
			answer := bufio.NewReader(&client.output)
			response, err := http.ReadResponse(answer, nil)
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			_, _ = io.Copy(io.Discard, response.Body) // Whatever is left shows below.
			upgraded := response.StatusCode == http.StatusSwitchingProtocols
			if more, _ := io.ReadAll(answer); len(more) > 0 || upgraded != (refusal == nil) || response.Header.Get("Sec-WebSocket-Extensions") != "" {
				t.Fatalf("the outcome is %v, and the answer %v and %q", refusal, response, more)
			}
			return response.StatusCode
		}
		whole := status(len(text))
		if split := status(1 + int(step)); whole != split {
			t.Errorf("in one read the status is %d, and in pieces %d", whole, split)
		}
		if whole != http.StatusSwitchingProtocols {
			return
		}
		request, _ := http.ReadRequest(bufio.NewReader(strings.NewReader(text))) // It was read before.
		if origin := request.Header.Get("Origin"); origin != "" && !strings.Contains(origin, request.Host) && !strings.Contains(origin, "%") {
			t.Errorf("the origin %q got a socket at %q", origin, request.Host)
		}
	})
}
