package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/network/httpserve"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
)

const (
	// MaxParams is the most that an operation's params may take.
	MaxParams = 32 << 20
	// stallTime ends an answer that the caller does not read, which holds room in the spool.
	stallTime = 30 * time.Second
)

// Route is the pattern under which ServeAs expects to be mounted.
const Route = "POST /api/{operation}"

// ServeAs runs the operation that a request names, for caller.
func (c *Control) ServeAs(caller access.Principal, w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("operation")
	caller = caller.Through(viaOf(r))
	if err := c.Allow(caller, name); err != nil { // Before the body takes any memory.
		Fail(w, fault.From(err))
		return
	}
	if name == string(api.SendInput) {
		c.serveInput(caller, w, r)
		return
	}
	params, err := c.ReadParams(r.Context(), caller, r.Body, MaxParams)
	if err != nil {
		Fail(w, unreadParams(caller, err))
		return
	}
	streams, began := c.Streams(name), false
	reply := func(result any) error {
		began = true
		if event, isOutput := result.(api.StreamEvent); isOutput {
			return writeOutput(w, r, event)
		}
		return writeResult(w, http.StatusOK, result, streams)
	}
	switch failure := c.Do(r.Context(), caller, name, params, reply); {
	case failure == nil:
	case !began:
		Fail(w, failure)
	case streams:
		_ = reply(api.Failure{Error: WireError(failure)}) // The caller may be what failed.
	}
}

// viaOf takes a client's word that it is one of our own.
func viaOf(r *http.Request) audit.Via {
	if via := r.Header.Get(api.ViaHeader); via == audit.ViaCLI || via == audit.ViaMCP {
		return via
	}
	return audit.ViaHTTP
}

func unreadParams(caller access.Principal, err error) *fault.Error {
	switch distrust := caller.Trusted(); {
	case distrust != nil:
		return fault.From(distrust)
	case errors.Is(err, spool.ErrNoRoom):
		return fault.Unavailable("cannot read the params: %v", err)
	default:
		return fault.Invalid("cannot read the params, which may take 32 MiB: %v", err)
	}
}

// Succeed answers a request with a result.
func Succeed(w http.ResponseWriter, result any) {
	_ = writeResult(w, http.StatusOK, result, false) // There is nobody left to tell.
}

// Fail answers a request with an error.
func Fail(w http.ResponseWriter, failure *fault.Error) {
	status := http.StatusServiceUnavailable
	switch failure.Code {
	case fault.CodeInvalidRequest, fault.CodeDuplicateID:
		status = http.StatusBadRequest
	case fault.CodeUnauthorized, fault.CodeTokenExpired:
		w.Header().Set("WWW-Authenticate", "Bearer")
		status = http.StatusUnauthorized
	case fault.CodeForbidden, fault.CodeDeviceNotTrusted, fault.CodeDeviceRevoked:
		status = http.StatusForbidden
	}
	refuse(w, status, failure)
}

// WireError returns a failure as clients of the control plane read it.
func WireError(failure *fault.Error) *api.Error {
	return &api.Error{Code: api.Code(failure.Code), Message: failure.Message, Details: failure.Details}
}

func writeResult(w http.ResponseWriter, status int, result any, streams bool) error {
	encoded, err := Encode(result)
	if err != nil {
		return err
	}
	encoded.Tail = append(encoded.Tail, '\n')
	if streams {
		w.Header().Set("Content-Type", "application/x-ndjson")
	} else {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.FormatInt(encoded.Size(), 10))
		w.WriteHeader(status)
	}
	response := http.NewResponseController(w)
	defer response.SetWriteDeadline(time.Time{}) //nolint:errcheck // A dead connection shows at the next write.
	if err := encoded.Write(w, func() { _ = response.SetWriteDeadline(time.Now().Add(stallTime)) }); err != nil {
		return err
	}
	if encoded.More {
		return nil
	}
	return response.Flush()
}

// Listen opens a control socket. It takes the place of one that a crash has left
// behind, and of nothing else.
func Listen(path string, mode fs.FileMode) (net.Listener, error) {
	if err := removeDeadSocket(path); err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "unix", path)
	if err != nil && len(path) > 100 {
		return nil, fmt.Errorf("cannot open the control socket: its path %s is too long for a socket; set NODEGATE_HOME to a shorter one", path)
	} else if err != nil {
		return nil, fmt.Errorf("cannot open the control socket: %w", err)
	}
	if err := os.Chmod(path, mode); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

func removeDeadSocket(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return nil // Listening says what is wrong, if anything is.
	}
	if info.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("cannot open a control socket at %s: that is a file or folder, and was left untouched", path)
	}
	if conn, err := net.DialTimeout("unix", path, time.Second); err == nil {
		_ = conn.Close()
		return fmt.Errorf("cannot open a control socket at %s: a program is listening there", path)
	}
	return os.Remove(path)
}

// ServeSocket serves the Operator on the control socket until ctx ends.
func (c *Control) ServeSocket(ctx context.Context, socket net.Listener) {
	mux := http.NewServeMux()
	mux.HandleFunc(Route, func(w http.ResponseWriter, r *http.Request) { c.ServeAs(access.Operator(), w, r) })
	mux.HandleFunc("/", c.ServeUnrouted)
	httpserve.Serve(ctx, socket, mux)
}
