package web_test

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/pairing"
)

func TestValuesPassUnchanged(t *testing.T) {
	g := Start(t)
	n := g.Connect("pi", "echo")
	token := Do(g, api.IssueToken, api.TokenParams{DeviceID: "web", Scopes: pairing.Scopes{"execute"}, Allow: []string{"pi:echo"}, Trust: true}).Token
	const params = `{"node":"pi","command":"echo","params":` + ExactValues + `}`
	echo := func() {
		invoke := n.Expect("invoke")
		Equal(t, "the params", invoke.Text("paramsJSON"), ExactValues)
		n.Answer(invoke, ExactValues)
	}

	socket := dial(g, token)
	socket.send(`{"type":"req","id":"1","method":"nodes.invoke","params":` + params + `}`)
	echo()
	_, answer, err := socket.Read(t.Context())
	Check(t, err)
	Contains(t, string(answer), ExactValues)

	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, g.Status.Control+"/api/nodes.invoke", strings.NewReader(params))
	Check(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	var posting sync.WaitGroup
	posting.Go(func() {
		var response *http.Response
		if response, err = insecure.Do(request); err == nil {
			defer response.Body.Close()
			answer, err = io.ReadAll(response.Body)
		}
	})
	echo()
	posting.Wait()
	Check(t, err)
	Contains(t, string(answer), ExactValues)
}
