// Package metrics is the gateway's figures for Prometheus. Apart from [Readings], every
// label takes its values from a fixed set, so nothing that a peer sends adds a series.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/nodegate/nodegate/gateway/internal/state/audit"
)

// Figures are read at each scrape.
type Figures struct {
	Paired, Online, Pending int
	BytesIn, BytesOut       uint64
	TokensIn, TokensOut     uint64
	Runs                    map[string]uint64 // by how they ended
	Events                  map[audit.Count]uint64
}

// Metrics hears of invokes and RPCs, and asks for all else when it is scraped.
type Metrics struct {
	figures func() Figures
	invokes prometheus.Histogram
	rpcs    *prometheus.CounterVec
	waits   *prometheus.HistogramVec
}

// New returns the Metrics of one gateway.
func New(figures func() Figures) *Metrics {
	return &Metrics{
		figures: figures,
		invokes: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "nodegate_invoke_duration_seconds", Help: "Time from sending an invoke to its end.", Buckets: prometheus.ExponentialBuckets(0.001, 4, 10),
		}),
		rpcs: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "nodegate_rpcs_total", Help: "Requests that nodes have made."}, []string{"method"}),
		waits: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "nodegate_rpc_duration_seconds", Help: "Time to answer a request that is not answered from memory.", Buckets: prometheus.ExponentialBuckets(0.0001, 4, 8),
		}, []string{"method"}),
	}
}

// TimeInvoke notes how long an invoke took.
func (m *Metrics) TimeInvoke(d time.Duration) { m.invokes.Observe(d.Seconds()) }

// RPCCounter returns the function that counts a request for a method of the allowlist.
func (m *Metrics) RPCCounter(method string) func() { return m.rpcs.WithLabelValues(method).Inc }

// TimeRPC notes how long a method of the allowlist took.
func (m *Metrics) TimeRPC(method string, d time.Duration) {
	m.waits.WithLabelValues(method).Observe(d.Seconds())
}

// Handler returns the handler of /metrics.
func (m *Metrics) Handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.invokes, m.rpcs, m.waits, scraped(m.figures), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

type scraped func() Figures

func (scraped) Describe(chan<- *prometheus.Desc) {}

func (s scraped) Collect(out chan<- prometheus.Metric) {
	f := s()
	gauge := func(name, help string, value int) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("nodegate_"+name, help, nil, nil), prometheus.GaugeValue, float64(value))
	}
	counters := func(name, help, label string, values map[string]uint64) {
		description := prometheus.NewDesc("nodegate_"+name+"_total", help, []string{label}, nil)
		for which, value := range values {
			out <- prometheus.MustNewConstMetric(description, prometheus.CounterValue, float64(value), which)
		}
	}
	byReason := func(kind audit.Kind, always string) map[string]uint64 {
		totals := map[string]uint64{always: 0}
		for count, total := range f.Events {
			if count.Kind == kind {
				totals[count.Reason] = total
			}
		}
		return totals
	}
	gauge("nodes_paired", "Nodes that are paired.", f.Paired)
	gauge("nodes_online", "Nodes that are connected.", f.Online)
	gauge("requests_pending", "Requests that wait for the operator.", f.Pending)
	counters("refusals", "Connections, frames and tokens that were refused.", "reason", byReason(audit.KindRefused, "bad-token"))
	counters("disconnects", "Connections of nodes that have ended.", "reason", byReason(audit.KindDisconnected, "closed"))
	counters("invokes", "Invokes, by how they ended.", "outcome", byReason(audit.KindInvoked, "ok"))
	counters("bridge_bytes", "Bytes of frames on the bridge.", "direction", map[string]uint64{"in": f.BytesIn, "out": f.BytesOut})
	counters("runs", "Runs of the agent, by how they ended.", "state", f.Runs)
	counters("tokens", "Tokens that the model has read and written.", "direction", map[string]uint64{"in": f.TokensIn, "out": f.TokensOut})
}
