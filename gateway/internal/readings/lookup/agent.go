package lookup

import (
	"context"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/readings/brief"
)

// Tools returns the agent's tool for readings, if a pattern names any.
func (l Lookup) Tools(agent func() access.Principal) []commands.Builtin {
	if view, err := agent().Readings(); err != nil || view.Empty() {
		return nil
	}
	return []commands.Builtin{brief.Tool(agentSource{l, agent})}
}

// agentSource returns its share of memory after each answer, since those are short
// and a turn is long.
type agentSource struct {
	lookup Lookup
	agent  func() access.Principal
}

func (s agentSource) Latest(ctx context.Context, params api.ReadingsParams) (api.Readings, error) {
	ctx, done := context.WithCancel(ctx)
	defer done()
	return s.lookup.Latest(ctx, s.agent(), params)
}

func (s agentSource) History(ctx context.Context, params api.ReadingHistoryParams) (api.Readings, error) {
	ctx, done := context.WithCancel(ctx)
	defer done()
	return s.lookup.History(ctx, s.agent(), params)
}
