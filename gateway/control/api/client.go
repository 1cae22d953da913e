package api

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/client"
)

var (
	// ErrNoGateway is wrapped by the error of a call that nobody answered.
	ErrNoGateway = errors.New("no gateway answers")
	// ErrNotControlPort is wrapped by the error of a call that something else answered.
	ErrNotControlPort = errors.New("that is not a gateway's control port")
)

// ViaHeader lets a client of the control port say that it is "cli" or "mcp", for
// the audit trail.
const ViaHeader = "Nodegate-Via"

const (
	connectTime = 10 * time.Second
	// idleTime is shorter than the gateway's, so that no call meets a closing connection.
	idleTime = 30 * time.Second
	// idleConnections lets each of a fan-out's calls keep its connection.
	idleConnections = 128
)

// Client calls a gateway. What the gateway refuses comes back as an [Error]. It is
// safe for concurrent use, and keeps its connections between calls.
type Client struct {
	http   *http.Client
	base   string
	token  string
	where  string // for error messages
	shared bool
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// newHTTP returns a client that uses no proxy and follows no redirect, so that a
// token goes only where it was meant to.
func newHTTP(dial dialFunc, tlsConfig *tls.Config) *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			DialContext: dial, TLSClientConfig: tlsConfig, TLSHandshakeTimeout: connectTime,
			MaxIdleConnsPerHost: idleConnections, IdleConnTimeout: idleTime,
			WriteBufferSize: 64 << 10, // One system call for each chunk of a command's input, not three.
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// Local returns a Client of the gateway behind a control socket.
func Local(socket string) *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}
	return &Client{http: newHTTP(dial, nil), base: "http://nodegate", where: socket}
}

// Remote returns a Client of a control port, for the bearer of a JWT. With a pin
// it accepts that certificate, and otherwise those that the system trusts. With an
// http URL, calls beyond loopback and the tailnet fail with [ErrPlaintext].
func Remote(address, token, pin string) (*Client, error) {
	base, err := url.Parse(regexp.MustCompile(`^ws`).ReplaceAllString(address, "http"))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("the gateway's URL must be like http://host:18788 or https://host:18788")
	}
	var tlsConfig *tls.Config
	if pin != "" {
		if pin, err = client.ParseFingerprint(pin); err != nil || base.Scheme != "https" {
			return nil, cmp.Or(err, errors.New("a fingerprint needs an https URL"))
		}
		tlsConfig = client.Pinned(base.Host, pin, func(string) {})
	}
	dial := dialPrivately
	if base.Scheme == "https" {
		dial = (&net.Dialer{Timeout: connectTime}).DialContext
	}
	where := base.Scheme + "://" + base.Host
	path := strings.TrimSuffix(strings.TrimRight(base.Path, "/"), "/bridge")
	return &Client{http: newHTTP(dial, tlsConfig), base: where + path, token: token, where: where}, nil
}

// Shared returns a Client for all parts of one program: it has c's connections, its
// Close does nothing, and it sends via in the [ViaHeader].
func (c *Client) Shared(via string) *Client {
	shared, labelled := *c, *c.http
	labelled.Transport = viaTransport{c.http.Transport, via}
	shared.http, shared.shared = &labelled, true
	return &shared
}

type viaTransport struct {
	next http.RoundTripper
	via  string
}

func (t viaTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set(ViaHeader, t.via)
	return t.next.RoundTrip(request)
}

// Close closes the Client's idle connections, unless it is [Client.Shared].
func (c *Client) Close() {
	if !c.shared {
		c.http.CloseIdleConnections()
	}
}

// Call runs the operation.
func (op Operation[P, R]) Call(ctx context.Context, c *Client, params P) (result R, err error) {
	response, err := c.post(ctx, string(op), params)
	if err != nil {
		return result, err
	}
	defer response.Body.Close()
	body := bytes.NewBuffer(make([]byte, 0, max(response.ContentLength, 0)+bytes.MinRead))
	if _, err := body.ReadFrom(response.Body); err != nil {
		return result, fmt.Errorf("the gateway's answer broke off: %w", err)
	}
	return result, decode(body.Bytes(), &result)
}

// Call runs the operation, and calls each for every result until it ends.
func (op Stream[P, R]) Call(ctx context.Context, c *Client, params P, each func(R) error) error {
	response, err := c.post(ctx, string(op), params)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	lines := frames.NewReader(response.Body, frames.MaxLine(64<<20))
	for {
		line, err := lines.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("the gateway's answer broke off: %w", err)
		}
		if bytes.HasPrefix(line, []byte(`{"error":`)) {
			return failureIn(line, response.Status)
		}
		var result R
		if err := decode(line, &result); err != nil {
			return err
		}
		if err := each(result); err != nil {
			return err
		}
	}
}

func (c *Client) post(ctx context.Context, name string, params any) (*http.Response, error) {
	body, err := json.Marshal(params, peerjson.Lenient)
	if err != nil {
		return nil, err
	}
	return c.postBody(ctx, name, bytes.NewReader(body))
}

func (c *Client) postBody(ctx context.Context, path string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.base+"/api/"+path, body)
	if err != nil {
		return nil, err
	}
	if path == string(InvokeStreamed) {
		request.Header.Set("Accept", RawOutput)
	}
	return c.do(request)
}

// do sends a request with the token. Any answer but a success is an error.
func (c *Client) do(request *http.Request) (*http.Response, error) {
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.unanswered(err)
	}
	if response.StatusCode == http.StatusOK {
		return response, nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 1<<20)) // The status says enough without it.
	err = failureIn(text, response.Status)
	_, refused := errors.AsType[*Error](err)
	switch {
	case refused || response.StatusCode >= http.StatusInternalServerError: // A proxy's, perhaps.
		return nil, err
	case response.Header.Get("Location") != "":
		return nil, fmt.Errorf("%s redirects to %.200q, and a token follows no redirect: give the gateway's own URL", c.where, response.Header.Get("Location"))
	default:
		return nil, fmt.Errorf("%w: %s answered %s, %.100q", ErrNotControlPort, c.where, response.Status, bytes.TrimSpace(text))
	}
}

func (c *Client) unanswered(err error) error {
	if errors.Is(err, ErrPlaintext) {
		return fmt.Errorf("%s: %w", c.where, ErrPlaintext)
	}
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" {
		return fmt.Errorf("%w at %s (%w)", ErrNoGateway, c.where, dial.Err)
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	return fmt.Errorf("the gateway did not answer: %w", err)
}

func failureIn(text []byte, status string) error {
	var failure Failure
	if json.Unmarshal(text, &failure, peerjson.Lenient) != nil || failure.Error == nil {
		return fmt.Errorf("the gateway answered %s", status)
	}
	return failure.Error
}
