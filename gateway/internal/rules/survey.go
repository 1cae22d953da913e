package rules

import (
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/pairing"
)

// survey is one look at the nodes for the warnings of all rules. Many rules name the
// same large tag, and each would otherwise go through all of its members.
type survey struct {
	engine *Engine
	named  map[string]namedNodes
	groups map[target][]fleet.Group
}

type namedNodes struct {
	nodes []*pairing.Node
	err   error
}

type target struct{ name, command string }

func (e *Engine) newSurvey() *survey {
	return &survey{engine: e, named: map[string]namedNodes{}, groups: map[target][]fleet.Group{}}
}

// nodesNamed is that of the Engine. The caller must not change the result.
func (s *survey) nodesNamed(name string) ([]*pairing.Node, error) {
	found, known := s.named[name]
	if !known {
		found.nodes, found.err = s.engine.nodesNamed(name)
		s.named[name] = found
	}
	return found.nodes, found.err
}

// groupsOf returns the nodes that a name means, grouped by how the invoke check treats a command.
func (s *survey) groupsOf(name, command string) ([]fleet.Group, error) {
	nodes, err := s.nodesNamed(name)
	key := target{name, command}
	if s.groups[key] == nil {
		s.groups[key] = fleet.GroupForCheck(nodes, command)
	}
	return s.groups[key], err
}
