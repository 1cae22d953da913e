package gateway_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestAMalformedAnswerFailsItsCallerAtOnce(t *testing.T) {
	g := Start(t)
	n := g.Connect("pi", "read")
	read := api.InvokeParams{Node: "pi", Command: "read"}
	for _, padding := range []string{"", strings.Repeat("x", 5000), strings.Repeat("x", 3<<20)} {
		for line, cause := range map[string]string{
			`{"type":"invoke-res","id":"ID","ok":true,"payload":{"log":"PAD","celsius":nan}}`:        "invalid character 'a'",
			`{"payload":{"celsius":NaN,"log":"PAD"},"ok":true,"id":"ID","type":"invoke-res"}`:        "invalid character 'N'",
			`{"type":"invoke-res","ok":true,"payloadJSON":"{"log":"PAD"}","id":"ID"}`:                "so the command may have run",
			`{"type":"invoke-res","id":"ID","ok":true,"payload":{"type":"event","log":"PAD`:          "JSON",
			`{"type":"invoke-res","id":"ID","ok":"yes","payload":"PAD"}`:                             "true or false",
			`{'type': 'invoke-res', 'id': 'ID', 'ok': True, 'payload': None, 'celsius': 21, 'a': 1}`: "invalid character",
			`{"id":"ID","ok":true,"payload":"PAD"}`:                                                  `needs a \"type\"`,
			`{"type":"invoke-result","id":"ID","ok":true,"payload":"PAD"}`:                           "invoke-result",
		} {
			wait := g.Invoke(read)
			n.Send(strings.NewReplacer("ID", n.Expect("invoke").Text("id"), "PAD", padding).Replace(line))
			_, err := wait()
			Fails(t, err, "malformed answer", cause)
			n.ExpectError("INVALID_REQUEST")
		}
	}
}

func TestAMalformedLineFailsNoOtherCaller(t *testing.T) {
	g := Start(t)
	n, other := g.Connect("pi", "read"), g.Connect("other")
	wait := g.Invoke(api.InvokeParams{Node: "pi", Command: "read"})
	invoke := n.Expect("invoke")
	other.Send(fmt.Sprintf(`{"type":"invoke-res","id":%q,"ok":true,"payload":nan}`, invoke["id"]))
	other.ExpectError("INVALID_REQUEST")
	n.Send(fmt.Sprintf(`{"type":"event","event":"progress","payload":{"id":%q,"done":nan}}`, invoke["id"]))
	n.ExpectError("INVALID_REQUEST")

	long := strings.Replace(ExactValues, "{", `{"log":"`+strings.Repeat("x", 3<<20)+`",`, 1)
	n.Send(fmt.Sprintf(`{"type":"invoke-res","id":%q,"ok":true,"payload":%s}`, invoke["id"], long))
	result, err := wait()
	Check(t, err)
	if string(result.Payload) != long {
		t.Errorf("the payload of %d bytes differs from what was sent", len(result.Payload))
	}
}
