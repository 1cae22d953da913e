package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
)

// copyPlan is what the arguments of cp mean.
type copyPlan struct {
	nodes         selection
	local, remote string
	fetches       bool
}

// planCopy finds the side that is on nodes. Both ids and file names may hold colons,
// so where the text leaves it open, the gateway is asked which nodes there are.
func (c *cli) planCopy(ctx context.Context, source, destination string, nodes selection) (copyPlan, error) {
	fetches, sends := mayBeRemote(source), mayBeRemote(destination)
	if fetches && sends {
		fetches, sends = c.namesNodes(ctx, source), c.namesNodes(ctx, destination)
	}
	if fetches == sends {
		return copyPlan{}, errors.New("exactly one side must be on a paired node, as NODE:PATH, or as :PATH with --node or --all; " +
			"put ./ before a local name that holds a colon")
	}
	plan, remote := copyPlan{nodes: nodes, local: source, fetches: fetches}, destination
	if fetches {
		plan.local, remote = destination, source
	}
	var node string
	node, plan.remote = c.splitRemote(ctx, remote)
	switch {
	case plan.local == "":
		return plan, errors.New("the local path is empty")
	case plan.local == "-":
		return plan, errors.New(`only files are copied: for a pipe, use "nodegate nodes run" with cat, or with --stdin; ./- is a file of that name`)
	case node == "":
	case nodes.all || len(nodes.nodes) > 0:
		return plan, fmt.Errorf("with --node or --all, leave out the node before the colon: %q", ":"+plan.remote)
	default:
		plan.nodes.nodes = nodeList{node}
	}
	return plan, nil
}

// mayBeRemote reports whether an argument has a colon before any slash, as scp asks.
func mayBeRemote(argument string) bool {
	return filepath.VolumeName(argument) == "" && strings.Contains(beforeSlash(argument), ":")
}

func beforeSlash(argument string) string {
	start, _, _ := strings.Cut(filepath.ToSlash(argument), "/")
	return start
}

func (c *cli) namesNodes(ctx context.Context, argument string) bool {
	node, _ := c.splitRemote(ctx, argument)
	return node == "" || strings.HasPrefix(node, "@") || c.spellsNode(ctx, node)
}

// splitRemote cuts behind the longest start that spells out a node, or else at the
// first colon.
func (c *cli) splitRemote(ctx context.Context, argument string) (node, path string) {
	first := strings.IndexByte(argument, ':')
	for cut := len(beforeSlash(argument)) - 1; first > 0 && cut > first; cut-- {
		if argument[cut] == ':' && c.spellsNode(ctx, argument[:cut]) {
			return argument[:cut], argument[cut+1:]
		}
	}
	return argument[:first], argument[first+1:]
}

// spellsNode reports whether a text is a node's whole id or name. Any other failure
// will be the copy's too, which reports it.
func (c *cli) spellsNode(ctx context.Context, text string) bool {
	found, _ := call(ctx, c, api.Select, api.SelectParams{Nodes: []string{text}, Command: commands.FileGet})
	return slices.ContainsFunc(found.Nodes, func(node api.Selected) bool { return node.NodeID == text || strings.EqualFold(node.Name, text) })
}
