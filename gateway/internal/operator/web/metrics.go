package web

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/operator/control"
	"github.com/nodegate/nodegate/pairing"
)

// scrapeTime bounds how long a scraper that does not read holds memory.
const scrapeTime = time.Minute

// serveMetrics wants a token with the scope read. On loopback, anyone else gets the
// gateway's own figures, which name no node.
func (s *server) serveMetrics(w http.ResponseWriter, r *http.Request) {
	origin := originOf(r)
	var caller access.Principal
	var refusal *fault.Error
	if bearer(r) != "" || !origin.Addr.IsLoopback() {
		caller, refusal = s.Control.Authenticate(bearer(r), "", origin)
	}
	switch {
	case caller.Has(pairing.ScopeRead):
		s.serveMetricsWithReadings(caller, w, r)
	case origin.Addr.IsLoopback():
		s.Metrics.ServeHTTP(w, r)
	default:
		control.Fail(w, cmp.Or(refusal, fault.Forbidden("the metrics need the scope read")))
	}
}

func (s *server) serveMetricsWithReadings(caller access.Principal, w http.ResponseWriter, r *http.Request) {
	done, ok := vouch(w, r, caller)
	if !ok {
		return
	}
	defer done()
	ctx, cancel := context.WithTimeout(r.Context(), scrapeTime)
	defer cancel()
	pieces, err := s.Control.ReadingMetrics(ctx, caller)
	if err != nil {
		control.Fail(w, fault.From(err))
		return
	}
	deadline, _ := ctx.Deadline()
	response := http.NewResponseController(w)
	_ = response.SetWriteDeadline(deadline)
	defer func() { _ = response.SetWriteDeadline(time.Time{}) }()
	// Asked for no format and no compression, the library writes text that can be continued.
	plain := r.Clone(ctx)
	plain.Header = http.Header{}
	s.Metrics.ServeHTTP(w, plain)
	for _, piece := range pieces {
		_, _ = w.Write(piece) //nolint:gosec // It is plain text, and a scraper that has gone cannot be told.
	}
}
