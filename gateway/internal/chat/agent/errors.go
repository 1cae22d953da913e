package agent

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

var errBrokeOff = errors.New("the model's answer broke off before its end")

// serverError is a model server's refusal, or the failure to reach it.
type serverError struct {
	// status is 0 for no answer, and 200 for an error within a stream.
	status int
	// unsent is set if the request certainly never arrived.
	unsent        bool
	kind, message string
	param         string
	retryAfter    time.Duration
	advice        string
}

func (e *serverError) Error() string {
	text := "the model server failed"
	if e.status == 0 {
		text = "cannot reach the model server"
	} else if e.status != http.StatusOK {
		text = fmt.Sprint("the model server answered ", e.status)
	}
	if e.kind != "" {
		text += " (" + e.kind + ")"
	}
	for _, part := range []string{e.message, e.advice} {
		if part != "" {
			text += ": " + part
		}
	}
	return text
}

func (e *serverError) says(words ...string) bool {
	text := strings.ToLower(e.kind + " " + e.message)
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}

func (e *serverError) temporary() bool {
	return !e.says("insufficient_quota") && !e.says(overflowWords...) &&
		(slices.Contains([]int{0, 408, 409, 429}, e.status) || e.status >= 500 || e.says("overloaded", "rate_limit"))
}

// mayBeOurs reports whether another request might have been answered. Servers give
// almost any status for what they cannot take.
func (e *serverError) mayBeOurs() bool {
	return !slices.Contains([]int{0, 401, 402, 408, 429, 502, 503, 504, 529}, e.status)
}

// blamesContent reports whether the server has refused the request itself, and names
// no parameter that a smaller one would have too.
func (e *serverError) blamesContent() bool {
	named := e.param != "" && !strings.HasPrefix(e.param, "messages") && !strings.HasPrefix(e.param, "tools") && e.param != "prompt"
	return slices.Contains([]int{400, 413, 415, 422}, e.status) && !named
}

// unreachable describes a request that got no answer. It leaves out the URL,
// which may hold a secret.
func unreachable(err error) *serverError {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	dial, ok := errors.AsType[*net.OpError](err)
	return &serverError{message: err.Error(), unsent: ok && dial.Op == "dial", advice: "check agent.baseUrl"}
}

// refusal reads an error from a response's body or from an event in it.
func refusal(response *http.Response, body []byte) *serverError {
	if first := gjson.GetBytes(body, "0"); first.IsObject() && gjson.ValidBytes(body) { // Gemini sends a list.
		body = []byte(first.Raw)
	}
	field := func(name string) string {
		return cmp.Or(gjson.GetBytes(body, "error."+name).Str, gjson.GetBytes(body, name).Str)
	}
	e := &serverError{
		status: response.StatusCode, param: field("param"), retryAfter: retryAfter(response.Header),
		kind:    strings.Join(slices.Compact(strings.Fields(field("type")+" "+field("code"))), ", "),
		message: strings.TrimSpace(cmp.Or(field("message"), gjson.GetBytes(body, "error").Str) + " " + field("metadata.raw")),
	}
	if e.message == "" && e.kind == "" && string(body) != "{}" { // A proxy's page, or a format of its own.
		e.message = fmt.Sprintf("%.200s", strings.Join(strings.Fields(htmlTag.ReplaceAllString(string(body), " ")), " "))
	}
	switch e.status {
	case http.StatusUnauthorized:
		e.message, e.advice = "it refused the key", "check agent.apiKey" // Its own words quote parts of the key.
	case http.StatusNotFound:
		e.advice = "check agent.model and agent.baseUrl"
		if e.says("image") {
			e.advice = "this model takes no pictures"
		}
	}
	return e
}

var htmlTag = regexp.MustCompile(`<[^>]*>`)

func retryAfter(header http.Header) time.Duration {
	for _, h := range []struct {
		name string
		unit time.Duration
	}{{"Retry-After-Ms", time.Millisecond}, {"Retry-After", time.Second}} {
		if n, err := strconv.ParseFloat(header.Get(h.name), 64); err == nil && n >= 0 {
			return max(time.Duration(min(n, 1e9)*float64(h.unit)), 1)
		}
	}
	if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return max(time.Until(at), 1)
	}
	return 0
}
