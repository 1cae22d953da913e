package rules

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"mime"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/net/http/httpguts"

	"github.com/nodegate/nodegate/gateway/internal/release"
)

const (
	webhookTime = 10 * time.Second
	typeJSON    = "application/json"
	typeText    = "text/plain; charset=utf-8"
)

// webhookTransport is used without a client, so it follows no redirect. It keeps no
// connection, so that it has no reason to send anything twice.
var webhookTransport = &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10}

// webhook posts to a URL. Its path and headers are secrets, and a server may repeat
// them, so nothing of its answer but the status goes anywhere.
type webhook struct {
	url     *url.URL
	headers http.Header
	body    *template // nil for the facts
	// alwaysJSON is set if even a body that turns out to be a string is sent as JSON.
	alwaysJSON bool
}

func parseWebhook(written object, _ source) (step, error) {
	var address string
	var headers map[string]string
	var body jsontext.Value
	err := written.read(
		field{"webhook", &address, "a URL"},
		field{"body", &body, "an object or a string"},
		field{"headers", &headers, "an object whose values are strings"},
	)
	if err != nil {
		return nil, err
	}
	if err := refusePlaceholders("webhook", address); err != nil {
		return nil, err
	}
	s := &webhook{headers: http.Header{}}
	s.url, err = url.Parse(strings.TrimSpace(address))
	if err != nil || s.url.Hostname() == "" || s.url.Scheme != "http" && s.url.Scheme != "https" {
		return nil, errors.New("webhook must be a valid URL that begins with http:// or https://")
	}
	for name, value := range headers {
		if err := refusePlaceholders("headers", name, value); err != nil {
			return nil, err
		}
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, errors.New("headers has a name with a space or a colon, or a value with a line break or another control character")
		}
		s.headers[name] = []string{value} // Set would change the name's case.
	}
	if body != nil {
		if err := s.parseBody(body); err != nil {
			return nil, fmt.Errorf("body: %w", err)
		}
	}
	return s, nil
}

func (s *webhook) parseBody(body jsontext.Value) (err error) {
	if s.body, err = parseTemplate(body); err != nil {
		return err
	}
	if body.Kind() != '"' || s.body.isFixed() {
		return nil
	}
	// Text is inserted as it is, so it stays a value only where the body is plain text.
	declared, isDeclared := s.header("Content-Type")
	switch kind, _, _ := mime.ParseMediaType(declared); {
	case !isDeclared || kind == "text/plain" || kind == "text/markdown":
	case kind == typeJSON && s.body.strings[0].keepsType():
		s.alwaysJSON = true
	default:
		return errors.New("a string with placeholders can only be sent as text/plain, or a node could break out of it: " +
			"for JSON write the body as an object, and for other formats use a run step")
	}
	return nil
}

// header returns the value of one of the step's headers, in whatever case it is written.
func (s *webhook) header(name string) (value string, ok bool) {
	for written, values := range s.headers {
		if strings.EqualFold(written, name) {
			return values[0], true
		}
	}
	return "", false
}

func (s *webhook) String() string                     { return "webhook " + s.url.Scheme + "://" + s.url.Host }
func (s *webhook) width() int                         { return maxWidth }
func (s *webhook) warnings(*runner, *survey) []string { return nil }

func (s *webhook) run(ctx context.Context, f *firing) (result, error) {
	body, kind, err := s.content(ctx, f)
	if err != nil {
		return result{}, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, webhookTime, fmt.Errorf("the server did not answer within %v", webhookTime))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url.String(), bytes.NewReader(body))
	if err != nil {
		return result{}, errors.New("the URL is not valid")
	}
	s.addHeaders(request, kind)
	response, err := webhookTransport.RoundTrip(request)
	if err != nil {
		return result{}, withoutServersWords(ctx, err)
	}
	_ = response.Body.Close()
	switch status := response.StatusCode; status / 100 {
	case 2:
		return resultOf(map[string]int{"status": status}), nil
	case 3:
		return result{}, fmt.Errorf("the server answered %d, a redirect, which is not followed: write the final URL", status)
	default:
		return result{}, fmt.Errorf("the server answered %d %s", status, http.StatusText(status))
	}
}

// content returns what is posted, and its media type.
func (s *webhook) content(ctx context.Context, f *firing) (body []byte, kind string, err error) {
	switch {
	case s.body != nil:
		value, err := f.render(ctx, s.body)
		if value.Kind() == '"' && !s.alwaysJSON {
			return asText(value), typeText, err
		}
		return value, typeJSON, err
	case f.previous.media != "":
		file, err := f.takeMedia(ctx)
		return file.Data, file.MimeType, err
	default:
		body, err := f.input(ctx)
		return body, typeJSON, err
	}
}

func (s *webhook) addHeaders(request *http.Request, kind string) {
	request.Header.Set("Content-Type", kind)
	request.Header.Set("User-Agent", "nodegate/"+release.Version())
	if password, _ := s.url.User.Password(); s.url.User != nil {
		request.SetBasicAuth(s.url.User.Username(), password)
	}
	for name, values := range s.headers {
		switch canonical := http.CanonicalHeaderKey(name); canonical {
		case "Host":
			request.Host = values[0]
		case "Content-Length", "Transfer-Encoding": // The transport knows better.
		case "User-Agent": // The transport looks for this spelling.
			request.Header[canonical] = values
		default:
			request.Header.Del(name)
			request.Header[name] = values
		}
	}
}

// withoutServersWords keeps only the failures that cannot quote the request.
func withoutServersWords(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure
	}
	if failure, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return failure
	}
	return errors.New("the server closed the connection, or its answer is not HTTP: check the port, and whether it needs http:// or https://")
}
