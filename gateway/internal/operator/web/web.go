// Package web is the control port: the operations over HTTP and WebSocket for
// bearers of a JWT, and the console.
package web

import (
	"cmp"
	"context"
	"embed"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/network/httpserve"
	"github.com/nodegate/nodegate/gateway/internal/network/ipaddr"
	"github.com/nodegate/nodegate/gateway/internal/operator/control"
	"github.com/nodegate/nodegate/pairing"
)

//go:embed console
var files embed.FS

// policy lets the console load its own files and show media, and nothing else.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' blob:; media-src blob:; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Options are the Handler's settings and collaborators.
type Options struct {
	Control        *control.Control
	AllowedOrigins []string
	AllowedHosts   []string
	Metrics        http.Handler
	// OwnNames returns the gateway's MagicDNS names.
	OwnNames func() []string
}

type server struct {
	Options
	mux *http.ServeMux
}

// Handler returns all that the control port serves.
func Handler(options Options) http.Handler {
	s := &server{Options: options, mux: http.NewServeMux()}
	s.mux.HandleFunc("/", s.serveConsole)
	s.mux.HandleFunc(control.Route, s.serveOperation)
	s.handle(http.MethodGet, "/bridge", s.serveSocket)
	s.handle(http.MethodPost, "/signin", s.serveSignIn)
	s.handle(http.MethodGet, "/metrics", s.serveMetrics)
	s.handle(http.MethodGet, "/healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	return s
}

// handle serves a path for one method, and names that method to all others.
func (s *server) handle(method, path string, handler http.HandlerFunc) {
	s.mux.HandleFunc(method+" "+path, handler)
	s.mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) { control.RefuseMethod(w, r, method) })
}

// serveConsole gets every request that no other route takes.
func (s *server) serveConsole(w http.ResponseWriter, r *http.Request) {
	console, _ := fs.Sub(files, "console") // It is embedded.
	_, err := fs.Stat(console, cmp.Or(strings.Trim(r.URL.Path, "/"), "."))
	switch {
	case err != nil:
		s.Control.ServeUnrouted(w, r)
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		control.RefuseMethod(w, r, http.MethodGet)
	default:
		http.FileServerFS(console).ServeHTTP(w, r)
	}
}

// ServeHTTP keeps out other sites: by Origin when they call, and by Host when
// they point a name of theirs at this machine.
func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header, origin := w.Header(), r.Header.Get("Origin")
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	allowed := slices.ContainsFunc(s.AllowedOrigins, func(known string) bool { return strings.EqualFold(strings.TrimRight(known, "/"), origin) })
	if allowed {
		header.Set("Access-Control-Allow-Origin", origin)
		header.Set("Access-Control-Allow-Headers", "Authorization, Content-Type")
	}
	switch page, err := url.Parse(origin); {
	case !s.ownHost(r):
		control.Fail(w, fault.Forbidden("the host %.100q is not this gateway's: add it to control.allowedHosts", r.Host))
	case origin != "" && !allowed && (err != nil || !strings.EqualFold(page.Host, r.Host)):
		control.Fail(w, fault.Forbidden("the origin %.100q is foreign: add it to control.allowedOrigins", origin))
	case r.Method == http.MethodOptions:
		w.WriteHeader(http.StatusNoContent)
	default:
		s.mux.ServeHTTP(w, r)
	}
}

func (s *server) ownHost(r *http.Request) bool {
	host := strings.ToLower(strings.TrimSuffix((&url.URL{Host: r.Host}).Hostname(), "."))
	if addr, err := netip.ParseAddr(host); err == nil {
		local, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
		if addr.IsLoopback() || local != nil && addr.WithZone("") == ipaddr.Of(local) {
			return true
		}
	}
	return host == "localhost" || slices.ContainsFunc(slices.Concat(s.AllowedHosts, s.OwnNames()), func(known string) bool {
		return strings.EqualFold(known, host) || strings.EqualFold(known, r.Host)
	})
}

func bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

func originOf(r *http.Request) pairing.Origin {
	remote, _ := netip.ParseAddrPort(r.RemoteAddr) // The server has just formatted it.
	return pairing.Origin{Addr: remote.Addr().Unmap().WithZone(""), TLS: r.TLS != nil}
}

func (s *server) serveOperation(w http.ResponseWriter, r *http.Request) {
	caller, refusal := s.Control.Authenticate(bearer(r), r.URL.Query().Get("deviceId"), originOf(r))
	if refusal != nil {
		control.Fail(w, refusal)
		return
	}
	done, ok := vouch(w, r, caller)
	if !ok {
		return
	}
	defer done()
	ctx, end := s.Control.WhileTrusted(r.Context(), caller)
	defer end(nil)
	ctx, cancel := context.WithDeadlineCause(ctx, caller.Token().Expires, access.TokenExpired())
	defer cancel()
	s.Control.ServeAs(caller, w, r.WithContext(ctx))
}

// vouch counts a request's connection against its caller, or answers it with a refusal.
func vouch(w http.ResponseWriter, r *http.Request, caller access.Principal) (done func(), ok bool) {
	done, ok = httpserve.Vouch(r, caller.Key())
	if !ok {
		control.Fail(w, fault.Unavailable("this client has its share of the control port's connections: close some").Because("busy"))
	}
	return done, ok
}

func (s *server) serveSignIn(w http.ResponseWriter, r *http.Request) {
	var params struct {
		Secret   string `json:"secret"`
		DeviceID string `json:"deviceId"`
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, 1<<10))
	if err = cmp.Or(err, peerjson.Unmarshal(body, &params)); err != nil {
		control.Fail(w, fault.Invalid("%v", err))
	} else if token, err := s.Control.SignIn(r.Context(), params.Secret, params.DeviceID); err != nil {
		control.Fail(w, fault.From(err))
	} else {
		control.Succeed(w, token)
	}
}
