package methods

import (
	"sync/atomic"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/fleet"
)

// health has the legacy shape. nodegate has no channels and one agent, and
// tells nodes nothing here about sessions, some of which are private.
type health struct {
	OK               bool              `json:"ok"`
	TS               int64             `json:"ts"`
	DurationMs       int               `json:"durationMs"`
	Channels         map[string]any    `json:"channels"`
	ChannelOrder     []string          `json:"channelOrder"`
	ChannelLabels    map[string]string `json:"channelLabels"`
	HeartbeatSeconds int               `json:"heartbeatSeconds"`
	DefaultAgentID   string            `json:"defaultAgentId"`
	Agents           []any             `json:"agents"`
	Sessions         struct {
		Path   string `json:"path"`
		Count  int    `json:"count"`
		Recent []any  `json:"recent"`
	} `json:"sessions"`
}

type healthCache = atomic.Pointer[healthAnswer]

type healthAnswer struct {
	made    time.Time
	message *fleet.Message // serves as the event and as the answer
}

func (t *Table) healthMessage() *fleet.Message {
	answer := t.health.Load()
	if answer == nil || time.Since(answer.made) > time.Second {
		now := time.Now()
		answer = &healthAnswer{now, fleet.NewEvent("health", health{OK: true, TS: now.UnixMilli(), DefaultAgentID: "main"})}
		t.health.Store(answer)
	}
	return answer.message
}
