package control

import (
	"context"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
)

// Rules are the rules in effect.
type Rules interface {
	List(access.Principal) []api.Rule
	Try(context.Context, access.Principal, api.RunRuleParams) (api.RuleOutcome, error)
}

func (c *Control) listRules(_ context.Context, caller access.Principal, _ api.None) (api.Rules, error) {
	return api.Rules{Rules: c.Rules.List(caller)}, nil
}

func (c *Control) runRule(ctx context.Context, caller access.Principal, params api.RunRuleParams) (api.RuleOutcome, error) {
	return c.Rules.Try(ctx, caller, params)
}
