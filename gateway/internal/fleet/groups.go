package fleet

import (
	"maps"
	"slices"

	"github.com/nodegate/nodegate/pairing"
)

// Group is nodes that all pass Check for a command, or all fail it for the same reason,
// if the caller is allowed the command on each.
type Group struct {
	// First is the first of them by label.
	First *pairing.Node
	Size  int
}

// standing is all that Check asks of a node about one command.
type standing struct {
	openClaw, declared, granted bool
	info                        string
}

// GroupForCheck sorts nodes into Groups, in the order of their First. Checking those is
// enough to know of all.
func GroupForCheck(nodes []*pairing.Node, command string) []Group {
	groups := map[standing]Group{}
	for _, node := range nodes {
		key := standing{node.SpeaksOpenClaw(), node.Declares(command), node.IsGranted(command), string(node.InfoOn(command))}
		group := groups[key]
		if group.First == nil || pairing.CompareLabels(node, group.First) < 0 {
			group.First = node
		}
		group.Size++
		groups[key] = group
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b Group) int { return pairing.CompareLabels(a.First, b.First) })
}
