package nodehost

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/statedir"
)

// The local socket lets other commands on this machine use the running host's
// connection, which one of their own would displace. A connection carries one
// localRequest and then its localAnswers, as lines of JSON.
const (
	localSocket  = "node.sock"
	maxLocalLine = 16 << 20
)

// ErrNotRunning is wrapped by the error of an [Ask] that no host took.
var ErrNotRunning = errors.New("no node host is running")

type localRequest struct {
	Operation string         `json:"operation"`
	Params    jsontext.Value `json:"params"`
}

// localAnswer is a result, or else the end: with an Error, or with neither.
type localAnswer struct {
	Result jsontext.Value `json:"result,omitzero"`
	Error  string         `json:"error,omitempty"`
}

// localOperation calls reply for each of its results. Its ctx ends when the caller leaves.
type localOperation func(ctx context.Context, params []byte, reply func(any) error) error

// Ask runs an operation in the host of a state folder, and calls each for every result.
func Ask[R any](ctx context.Context, home statedir.Home, operation string, params any, each func(R) error) error {
	text, err := json.Marshal(params, peerjson.Lenient)
	if err != nil {
		return err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", home.Path(localSocket))
	if err != nil {
		return fmt.Errorf("%w in %s (%w)", ErrNotRunning, home, errors.Unwrap(err))
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := writeLocal(conn, localRequest{operation, text}); err != nil {
		return fmt.Errorf("the node host did not take the request: %w", err)
	}
	lines := frames.NewReader(conn, frames.MaxLine(maxLocalLine))
	for {
		var answer localAnswer
		switch err := readLocal(lines, &answer); {
		case err != nil:
			return fmt.Errorf("the node host's answer broke off: %w", err)
		case answer.Error != "":
			return errors.New(answer.Error)
		case answer.Result == nil:
			return nil
		}
		var result R
		if err := peerjson.Unmarshal(answer.Result, &result); err != nil {
			return err
		}
		if err := each(result); err != nil {
			return err
		}
	}
}

func writeLocal(conn net.Conn, value any) error {
	text, err := json.Marshal(value, peerjson.Lenient)
	if err != nil {
		return err
	}
	_, err = conn.Write(append(text, '\n'))
	return err
}

func readLocal(lines *frames.Reader, value any) error {
	line, err := lines.ReadLine()
	if err != nil {
		return err
	}
	return peerjson.Unmarshal(line, value)
}

// serveLocally opens the local socket until stop is called. It must be called before
// the node runs, with the folder's lock held. A host that cannot open it is still a node.
func (h *host) serveLocally(ctx context.Context, home statedir.Home) (stop func()) {
	listener, err := listenLocally(ctx, home.Path(localSocket))
	if err != nil {
		h.log.Warn(fmt.Sprintf(`"%s chat" cannot use this node, and readings leave up to 2 s late `+
			`(a socket's path may have about 100 bytes): %v`, h.program, err))
		return func() {}
	}
	chats := newChats(h.node, h.identity.NodeID)
	operations := map[string]localOperation{ChatSend: chats.send, ChatAbort: chats.abort}
	if h.sender != nil {
		operations[readingsNudge], operations[readingsRecount] = h.nudgeSender, h.recountNames
	}

	ctx, cancel := context.WithCancel(ctx)
	var serving sync.WaitGroup
	serving.Go(func() {
		for ctx.Err() == nil {
			if conn, err := listener.Accept(); err == nil {
				serving.Go(func() { serveLocalCaller(ctx, conn, operations) })
			} else if ctx.Err() == nil { // Out of descriptors, for now.
				time.Sleep(100 * time.Millisecond)
			}
		}
	})
	return func() {
		cancel()
		_ = listener.Close()
		serving.Wait()
	}
}

func listenLocally(ctx context.Context, path string) (net.Listener, error) {
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		_ = os.Remove(path) // A killed host has left it. If it stays, listening says so.
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

func serveLocalCaller(ctx context.Context, conn net.Conn, operations map[string]localOperation) {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	var request localRequest
	err := readLocal(frames.NewReader(conn, frames.MaxLine(maxLocalLine)), &request)
	switch operation := operations[request.Operation]; {
	case err != nil:
	case operation == nil:
		err = fmt.Errorf("the running node host has no operation %.80q: restart it, so that it is of this version", request.Operation)
	default:
		watching.Go(func() {
			_, _ = io.Copy(io.Discard, conn) // Until the caller leaves.
			cancel()
		})
		err = operation(ctx, request.Params, func(result any) error { return writeLocal(conn, map[string]any{"result": result}) })
	}
	var last localAnswer
	if err != nil {
		last.Error = err.Error()
	}
	_ = writeLocal(conn, last) // There may be nobody left to tell.
}
