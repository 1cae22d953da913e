package rules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/go-json-experiment/json"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
	"github.com/nodegate/nodegate/pairing"
)

const (
	// tagParallel is how many members of a tag one firing invokes at once, and tagWidth
	// how many such firings a rule has at once.
	tagParallel = 64
	tagWidth    = 16
)

// invoke sends a command to a node, or to each member of a tag.
type invoke struct {
	target, command string
	params          *template
}

var errNoSelf = errors.New("self is the node that fired, and no paired node is behind a schedule or node.pending")

func parseInvoke(written object, from source) (step, error) {
	const form = "of the form node:command, such as porch:camera.snap, @lamps:light.on or self:device.info"
	var named string
	params := jsontext.Value("{}")
	if err := written.read(field{"invoke", &named, "a string " + form}, field{"params", &params, "an object"}); err != nil {
		return nil, err
	}
	if err := refusePlaceholders("invoke", named); err != nil {
		return nil, err
	}
	s := new(invoke)
	s.target, s.command = splitTarget(named)
	switch {
	case s.target == "" || s.target == "@" || s.command == "":
		return nil, fmt.Errorf("invoke must be %s, not %.80q", form, named)
	case pattern.IsPattern(named):
		return nil, fmt.Errorf("invoke names one command on one node or tag, so %.80q cannot have a wildcard", named)
	case s.target == pattern.Self && !from.hasNode():
		return nil, errNoSelf
	case params.Kind() != '{':
		return nil, errors.New("params must be an object")
	}
	var err error
	if s.params, err = parseTemplate(params); err != nil {
		return nil, fmt.Errorf("params: %w", err)
	}
	return s, s.checkPlaceholders(pairing.Origin{})
}

// checkPlaceholders refuses any in params that are a program or a path. That depends on the
// node's protocol, so it is asked again for each node.
func (s *invoke) checkPlaceholders(origin pairing.Origin) error {
	takesCode := s.command == "canvas.eval" || strings.HasPrefix(s.command, "file.") || commands.Over(origin, s.command).RunsPrograms()
	takesPath := origin.Keyed && pattern.Globs{"dir.*", "fs.*", "system.run.*"}.Matches(s.command)
	if s.params.isFixed() || !takesCode && !takesPath {
		return nil
	}
	return fmt.Errorf("the params of %s cannot have a placeholder, or a node could choose what runs or which file is touched: "+
		"a run step gets the values on stdin", s.command)
}

func (s *invoke) String() string { return "invoke " + s.target + ":" + s.command }

func (s *invoke) width() int {
	if pairing.IsTag(s.target) {
		return tagWidth
	}
	return maxWidth
}

func (s *invoke) run(ctx context.Context, f *firing) (result, error) {
	nodes := []*pairing.Node{f.self}
	if s.target != pattern.Self {
		var err error
		if nodes, err = f.engine.nodesNamed(s.target); err != nil {
			return result{}, err
		}
	}
	params, err := f.render(ctx, s.params)
	if err != nil {
		return result{}, err
	}
	if pairing.IsTag(s.target) {
		return s.sendToEach(ctx, f, nodes, params)
	}
	content, err := s.send(ctx, f, nodes[0], params)
	return result{content: content, media: commands.On(nodes[0], s.command).Result}, err
}

// callerFor returns the rule with the right to this one command on the step's target.
func (s *invoke) callerFor(rule access.Principal, node *pairing.Node) access.Principal {
	target := s.target
	if target == pattern.Self {
		target = node.NodeID
	}
	return rule.RuleInvoking(target + ":" + s.command)
}

func (s *invoke) send(ctx context.Context, f *firing, node *pairing.Node, params []byte) (*spool.Buffer, error) {
	if err := s.checkPlaceholders(node.LastOrigin); err != nil {
		return nil, err
	}
	content, err := f.engine.options.Fleet.Invoke(ctx, fleet.Invocation{
		Caller: s.callerFor(f.who, node), Node: node, Command: s.command, Params: params,
		// After a restart, a sensor may be back a moment before the node that is to act.
		Wait: f.engine.presence.patienceFor(node.Serial),
	})
	if err == nil && s.command == commands.Run {
		return checkExit(node, content)
	}
	if err == nil {
		return content, nil
	}
	switch failure := fault.From(err); {
	case failure.Details["nodeError"] != nil:
		return nil, detailed{fmt.Sprintf("%.80q refused the command, or it failed there", node.Label()), failure.Message}
	case failure.Reason() == "params":
		return nil, detailed{"the params do not fit the command", failure.Message}
	}
	return nil, err
}

// checkExit fails a system.run whose program did, which a node reports as a result.
func checkExit(node *pairing.Node, content *spool.Buffer) (*spool.Buffer, error) {
	const searched = 4 << 20 // Nodes cut their output well short of this.
	var end struct {
		ExitCode int  `json:"exitCode"`
		TimedOut bool `json:"timedOut"`
	}
	_ = json.UnmarshalRead(io.LimitReader(content.Reader(), searched), &end, peerjson.Lenient) // What it cannot tell is no failure.
	var err error
	switch {
	case end.TimedOut:
		err = fmt.Errorf("the program timed out on %.80q", node.Label())
	case end.ExitCode != 0:
		err = fmt.Errorf("the program exited with %d on %.80q", end.ExitCode, node.Label())
	default:
		return content, nil
	}
	content.Close()
	return nil, err
}

// sendToEach tries every node, and fails if any does. Its result is their names.
func (s *invoke) sendToEach(ctx context.Context, f *firing, nodes []*pairing.Node, params []byte) (result, error) {
	var sending errgroup.Group
	sending.SetLimit(tagParallel)
	var failed atomic.Int64
	labels := make([]string, len(nodes))
	for i, node := range nodes {
		labels[i] = node.Label()
		sending.Go(func() error {
			content, err := s.send(ctx, f, node, params)
			if err != nil {
				failed.Add(1)
				return err
			}
			content.Close()
			return nil
		})
	}
	if err := sending.Wait(); err != nil {
		return result{}, fmt.Errorf("%d of %d nodes failed, the first with: %w", failed.Load(), len(nodes), err)
	}
	slices.Sort(labels)
	return resultOf(labels), nil
}

// nodesNamed returns the nodes that the node part of a pattern means. As in any pattern,
// neither a claim nor the start of an id counts. Only * may mean none.
func (e *Engine) nodesNamed(name string) ([]*pairing.Node, error) {
	registry := e.options.Registry
	switch {
	case name == "*":
		return registry.Nodes(), nil
	case pairing.IsTag(name):
		return registry.Members(name)
	}
	node, err := registry.Find(name)
	if err == nil && node.AnswersTo(name) {
		return []*pairing.Node{node}, nil
	}
	for _, advice := range access.Unmatched(registry, pattern.Rules{name + ":*"}) {
		return nil, errors.New(advice)
	}
	return nil, fmt.Errorf("%.80q has only just been paired", name)
}

func (s *invoke) warnings(r *runner, nodes *survey) []string {
	name := s.target
	if name == pattern.Self {
		name = r.onNode
	}
	groups, err := nodes.groupsOf(name, s.command)
	switch {
	case err != nil && s.target == pattern.Self: // The rule has that warning for its "on".
		return nil
	case err != nil:
		return []string{err.Error()}
	}
	var params []byte // Without them, the check is of the command as such.
	if s.params.isFixed() {
		params, _ = s.params.render(facts{})
	}
	var first error
	refused := 0
	for _, group := range groups {
		node := group.First
		err := s.checkPlaceholders(node.LastOrigin)
		if err == nil {
			err = r.engine.options.Fleet.Check(s.callerFor(r.who, node), node, s.command, params)
		}
		if err != nil {
			first = cmp.Or(first, err)
			refused += group.Size
		}
	}
	switch refused {
	case 0:
		return nil
	case 1:
		return []string{first.Error()}
	default:
		return []string{fmt.Sprintf("it would fail on %d nodes, such as: %v", refused, first)}
	}
}
