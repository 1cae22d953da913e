package methods

import (
	"slices"

	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
)

// Phones answers the operator socket of OpenClaw's phone apps.
type Phones struct{ *Table }

// Methods returns the names of those that it answers.
func (Phones) Methods() []string { return []string{"health", "models.list", "voicewake.get"} }

// Request answers one of the Methods.
func (p Phones) Request(link *fleet.Link, name string, params []byte) (*fleet.Message, Task, error) {
	if !slices.Contains(p.Methods(), name) {
		link.Spend(fleet.CostOf(len(params)))
		return nil, nil, fault.UnknownMethod(name)
	}
	return p.Table.Request(link, name, params)
}

// CheckRequest returns why the phone may not call a method, or nil.
func (p Phones) CheckRequest(link *fleet.Link, name string) error {
	if !slices.Contains(p.Methods(), name) {
		return fault.UnknownMethod(name)
	}
	return p.Table.CheckRequest(link, name)
}
