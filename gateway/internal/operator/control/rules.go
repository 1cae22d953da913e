package control

import (
	"context"
	"slices"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
)

// Rules are the rules in effect.
type Rules interface {
	List(access.Principal) []api.Rule
	Try(context.Context, access.Principal, api.RunRuleParams) (api.RuleOutcome, error)
}

// watchWarnings is called before a change to nodes. After it, the function that it returns
// gives the warnings that the rules and the MQTT patterns have gained.
func (c *Control) watchWarnings() (gained func() []string) {
	before := c.Warnings()
	return func() []string {
		return slices.DeleteFunc(c.Warnings(), func(warning string) bool { return slices.Contains(before, warning) })
	}
}

func (c *Control) listRules(_ context.Context, caller access.Principal, _ api.None) (api.Rules, error) {
	return api.Rules{Rules: c.Rules.List(caller)}, nil
}

func (c *Control) runRule(ctx context.Context, caller access.Principal, params api.RunRuleParams) (api.RuleOutcome, error) {
	return c.Rules.Try(ctx, caller, params)
}
