package doctor

import (
	"context"

	"github.com/nodegate/nodegate/gateway/control/api"
)

// checkRules reports the warnings of the rules that run.
func (d *doctor) checkRules(ctx context.Context, service api.Service) {
	listed, err := api.ListRules.Call(ctx, d.gateway, api.None{})
	if err != nil {
		d.find("rules", Warning, `try "nodegate rules"`, "%v", err)
		return
	}
	before := len(d.findings)
	for _, rule := range listed.Rules {
		for _, warning := range rule.Warnings {
			d.find("rules", Warning, `put that right, or change the rule and run "nodegate reload"`, "rule %q: %s", rule.Name, warning)
		}
	}
	if len(d.findings) == before {
		d.find("rules", OK, "", "%s", service.Detail)
	}
}
