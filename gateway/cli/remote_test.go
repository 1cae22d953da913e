package cli

import (
	"testing"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestAnOperationThatTheGatewayLacksIsExplained(t *testing.T) {
	gateway := api.Local(gatewaytest.Start(t).Config.Home.Socket())
	defer gateway.Close()
	_, err := api.Operation[api.None, api.None]("of.a.later.release").Call(t.Context(), gateway, api.None{})
	gatewaytest.Fails(t, new(cli).explain(err), "version differs", "restart the gateway")
}
