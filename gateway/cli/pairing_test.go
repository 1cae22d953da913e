package cli

import (
	"testing"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestTheQuestionShowsWhatTheFlagsChange(t *testing.T) {
	request := api.Request{NewName: "pi", Declaration: api.Declaration{Commands: []string{"camera.snap", "led"}}, Withheld: []string{"pump"}}
	Equal(t, "with no flags", asChosen(request, api.ApproveParams{}), request)

	shown := asChosen(request, api.ApproveParams{Name: "porch", Choice: api.Choice{Commands: []string{"led", "pump"}, Scopes: []string{"admin"}}})
	Equal(t, "the name", shown.NewName, "porch")
	Equal(t, "the grants", shown.Commands, []string{"led", "pump"})
	Equal(t, "what is withheld", shown.Withheld, []string{"camera.snap"})
	Contains(t, shown.Notes[0], "admin")
}
