package agent_test

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/internal/chat/agent"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// answering offers one command, and counts what is read of its results.
type answering struct {
	command, start string
	size, read     int64
}

func (a *answering) Offers() []commands.Offer {
	return []commands.Offer{{Command: commands.Lookup(a.command), Nodes: []commands.Target{{ID: "pi"}}}}
}

func (a *answering) Invoke(_ context.Context, _, _, _ string, _ map[string]any, use func(io.Reader, int64)) error {
	result := strings.NewReader(a.start)
	use(result, a.size)
	a.read += result.Size() - int64(result.Len())
	return nil
}

// lastResult has the model call the command in so many rounds.
func (a *answering) lastResult(t *testing.T, rounds int) (text string) {
	model := StartModel(t, func(r *ModelRequest) {
		if r.Number < rounds {
			r.CallTool("node_"+strings.ReplaceAll(a.command, ".", "_"), Object{})
		} else {
			r.Say("ok")
		}
	})
	asked := agent.New(settingsFor(model, config.ProviderOpenAI))
	defer asked.Close()
	_, _, err := asked.Run(t.Context(), agent.Turn{
		History: []agent.Message{agent.NewMessage(agent.RoleUser, "q")}, Tools: a,
		OnText: func(string) {}, OnTool: func(agent.Part, *agent.Message) {},
		Keep: func(exchange []agent.Message) error {
			text = exchange[1].Text()
			return nil
		},
	})
	Check(t, err)
	return text
}

func TestOnlyWhatIsNeededOfAResultIsRead(t *testing.T) {
	for _, c := range []struct {
		command, says string
		read          int64
	}{
		{"logs.get", "é\n(Cut off: the result has 190000000 bytes.)", 30_001},
		{"camera.clip", "a video of about 142500 KB", 0},
		{"camera.snap", "ask for a smaller one", 0},
	} {
		node := &answering{command: c.command, start: "x" + strings.Repeat("é", 100_000), size: 190e6}
		Contains(t, node.lastResult(t, 1), c.says)
		Equal(t, "the bytes read of "+c.command, node.read, c.read)
	}
}

func TestThePicturesOfATurnAreBounded(t *testing.T) {
	result := JSON(Object{"base64": Base64(append(Photo(8, 8), make([]byte, 1_000_000)...))})
	node := &answering{command: "camera.snap", start: result, size: int64(len(result))}
	Contains(t, node.lastResult(t, 11), "12 MiB of pictures")
	Equal(t, "pictures taken", node.read/node.size, 10)
}
