package nodehost

import (
	"os"
	"testing"

	"go.uber.org/zap"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestAdviceForADamagedIdentityWorks(t *testing.T) {
	g := Start(t)
	options := Options{Home: TempHome(t), Address: g.Address, NodeID: "pi"}
	path := options.Home.Path("node.json")
	for content, cause := range map[string]string{
		"":             "is empty",
		"\ufeff\r\n":   "is empty",
		"\x00\x00\x00": "is empty",
		"{}":           "has no nodeId",
		`{"nodeId": "`: "line 1",
		"[]":           "must hold one object",
	} {
		Check(t, os.WriteFile(path, []byte(content), 0o600))
		err := Run(t.Context(), options, zap.NewNop())
		Fails(t, err, path, cause, "remove it to pair as a new node")
		Lacks(t, err.Error(), "write {}")

		_, err = readLegacy(path)
		Fails(t, err, path, cause)
		Lacks(t, err.Error(), "write {}")
	}
	Check(t, os.Remove(path))
	connectOnce(t, g, options, true)
}
