package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
)

// errand is one piece of work, through each interface for which it has a field.
type errand struct {
	label          string
	cli            string // the arguments, between spaces
	stdin          string
	op, params     string // for HTTP and the WebSocket
	tool, argument string
	// Each answer must hold mark count times. MCP's is cut short, and must hold toolMark.
	mark, toolMark string
	count          int
}

// stage is a gateway with all its interfaces open. After a failure, it measures nothing more.
type stage struct {
	*gatewayHome
	gateway *server
	port    controlPort
	ws      socket
	agent   *mcp.ClientSession
	table   *featureTable
	err     error
}

// open opens the interfaces until ctx ends.
func (s *stage) open(ctx context.Context) (err error) {
	if s.port, err = s.controlPort(ctx); err != nil {
		return err
	}
	if s.ws, err = s.port.dial(ctx); err != nil {
		return err
	}
	context.AfterFunc(ctx, s.ws.close)
	server := &mcp.CommandTransport{Command: s.command(ctx, "mcp", "--allow", "*:*", "--allow", "*:readings.*")}
	s.agent, err = mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).Connect(ctx, server, nil)
	return err
}

// measure repeats work for a moment, and notes its median time.
func (s *stage) measure(label, through, mark string, count int, work func() ([]byte, error)) {
	var times []time.Duration
	for keepOn := during(s.bench.duration / 4); s.err == nil && (times == nil || keepOn()); {
		began := time.Now()
		answer, err := work()
		times = append(times, time.Since(began))
		if got := bytes.Count(answer, []byte(mark)); err != nil {
			s.err = fmt.Errorf("%s, through %s: %w", label, through, err)
		} else if got != count {
			s.err = fmt.Errorf("%s, through %s: the answer has %q %d times, not %d: %.300q", label, through, mark, got, count, answer)
		}
	}
	if s.err == nil {
		s.table.add(label, through, median(times))
	}
}

func (s *stage) run(ctx context.Context, errands ...errand) {
	for _, e := range errands {
		if e.cli != "" {
			s.measure(e.label, "CLI", e.mark, e.count, func() ([]byte, error) { return s.output(ctx, e.stdin, e.cli) })
		}
		if e.op != "" {
			s.measure(e.label, "HTTP", e.mark, e.count, func() ([]byte, error) { return allPages(ctx, s.post, e) })
			s.measure(e.label, "WebSocket", e.mark, e.count, func() ([]byte, error) { return allPages(ctx, s.request, e) })
		}
		if e.tool != "" {
			s.measure(e.label, "MCP", e.toolMark, 1, func() ([]byte, error) { return s.useTool(ctx, e) })
		}
	}
}

func (s *stage) output(ctx context.Context, stdin, args string) ([]byte, error) {
	cmd := s.command(ctx, strings.Fields(args)...)
	cmd.Stdin = strings.NewReader(stdin)
	printed, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%w: %.300q", err, printed)
	}
	return printed, err
}

// allPages joins the pages of an answer. Only readings have more than one.
func allPages(ctx context.Context, call func(ctx context.Context, op, params string) ([]byte, error), e errand) ([]byte, error) {
	all, err := call(ctx, e.op, e.params)
	for page := all; err == nil && strings.HasPrefix(e.op, "readings."); all = append(all, page...) {
		_, next, more := bytes.Cut(page, []byte(`"next":`))
		if !more {
			break
		}
		page, err = call(ctx, e.op, `{"after":`+gjson.ParseBytes(next).Raw+","+e.params[1:])
	}
	return all, err
}

func (s *stage) send(ctx context.Context, op, params string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.port.url+"/api/"+op, strings.NewReader(params))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+s.port.token)
	return http.DefaultClient.Do(request)
}

func (s *stage) post(ctx context.Context, op, params string) ([]byte, error) {
	response, err := s.send(ctx, op, params)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

// request joins the frames up to the response.
func (s *stage) request(ctx context.Context, op, params string) (all []byte, _ error) {
	for send := fmt.Sprintf(`{"type":"req","id":"1","method":%q,"params":%s}`, op, params); ; send = "" {
		frame, err := s.ws.exchange(ctx, send)
		all = append(all, frame.Raw...)
		if err != nil || frame.Get("type").Str == "res" {
			return all, err
		}
	}
}

func (s *stage) useTool(ctx context.Context, e errand) ([]byte, error) {
	result, err := s.agent.CallTool(ctx, &mcp.CallToolParams{Name: e.tool, Arguments: jsontext.Value(e.argument)})
	if err != nil {
		return nil, err
	}
	return result.Content[0].MarshalJSON()
}

// featureTable has a figure for each size, by work and interface.
type featureTable struct {
	labels  []string
	figures map[[2]string][]string
}

func (t *featureTable) add(label, through string, took time.Duration) {
	if !slices.Contains(t.labels, label) {
		t.labels = append(t.labels, label)
	}
	cell := [2]string{label, through}
	t.figures[cell] = append(t.figures[cell], figure([]float64{took.Seconds() * 1000}))
}

func (t *featureTable) print(w io.Writer) {
	columns := []string{"CLI", "HTTP", "WebSocket", "MCP", "MQTT"}
	fmt.Fprintf(w, "| In ms, at the size named; at ten times that | %s |\n|%s\n", strings.Join(columns, " | "), strings.Repeat(" --- |", 1+len(columns)))
	for _, label := range t.labels {
		cells := []string{label}
		for _, through := range columns {
			cells = append(cells, strings.Join(t.figures[[2]string{label, through}], "; "))
		}
		fmt.Fprintf(w, "| %s |\n", strings.Join(cells, " | "))
	}
}
