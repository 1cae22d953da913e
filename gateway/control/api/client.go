package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/client"
)

// ErrNoGateway is wrapped by the error of a call that nobody answered.
var ErrNoGateway = errors.New("no gateway answers")

// Client calls a gateway. What the gateway refuses comes back as an [Error].
type Client struct {
	http  *http.Client
	base  string
	token string
	where string // for error messages
}

// Local returns a Client of the gateway behind a control socket.
func Local(socket string) *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}
	return &Client{http: &http.Client{Transport: &http.Transport{DialContext: dial}}, base: "http://nodegate", where: socket}
}

// Remote returns a Client of a control port, for the bearer of a JWT. With a pin
// it accepts that certificate, and otherwise those that the system trusts.
func Remote(address, token, pin string) (*Client, error) {
	base, err := url.Parse(regexp.MustCompile(`^ws`).ReplaceAllString(address, "http"))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("the gateway's URL must be like http://host:18788 or https://host:18788")
	}
	transport := &http.Transport{}
	if pin != "" {
		if pin, err = client.ParseFingerprint(pin); err != nil || base.Scheme != "https" {
			return nil, cmp.Or(err, errors.New("a fingerprint needs an https URL"))
		}
		transport.TLSClientConfig = client.Pinned(base.Host, pin, func(string) {})
	}
	where := base.Scheme + "://" + base.Host
	return &Client{http: &http.Client{Transport: transport}, base: where + strings.TrimSuffix(strings.TrimRight(base.Path, "/"), "/bridge"), token: token, where: where}, nil
}

// Close closes the Client's idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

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
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.base+"/api/"+name, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" {
		return nil, fmt.Errorf("%w at %s (%w)", ErrNoGateway, c.where, dial.Err)
	} else if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("the gateway did not answer: %w", failed.Err)
	}
	if response.StatusCode == http.StatusOK {
		return response, nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 1<<20)) // The status says enough without it.
	return nil, failureIn(text, response.Status)
}

func failureIn(text []byte, status string) error {
	var failure Failure
	if json.Unmarshal(text, &failure, peerjson.Lenient) != nil || failure.Error == nil {
		return fmt.Errorf("the gateway answered %s", status)
	}
	return failure.Error
}
