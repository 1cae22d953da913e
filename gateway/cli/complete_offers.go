package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/pairing"
)

// lookUp returns an operation's result, which is empty if it fails.
func lookUp[P, R any](ctx context.Context, c *cli, op api.Operation[P, R]) R {
	var none P
	result, _ := op.Call(ctx, c.client(), none)
	return result
}

// plainOnly filters text from peers, in which a tab would begin a description.
func plainOnly(words []string) []string {
	return slices.DeleteFunc(words, func(word string) bool { return !plainWord().MatchString(word) })
}

func offerFixed(words ...string) offerer {
	return func(context.Context, typing) []string { return words }
}

func offerKinds(context.Context, typing) (words []string) {
	for _, kind := range audit.Kinds() {
		words = append(words, string(kind))
	}
	return words
}

func offerScopes(_ context.Context, line typing) []string {
	if line.cmd.Name() == "token" {
		return []string{"read", "write", "execute", "admin", "refresh"}
	}
	return []string{"read", "write", "execute", "admin", "talk"}
}

// nodeWord returns a plain spelling of a node that begins with typed, or "". It
// prefers the name to the id, and never uses what the node claims.
func nodeWord(node api.Node, typed string) string {
	dashed := strings.Join(strings.Fields(node.Alias), "-")
	for _, word := range []string{strings.ToLower(dashed), dashed, node.NodeID} {
		if plainWord().MatchString(word) && strings.HasPrefix(word, typed) && (word == node.NodeID || pairing.SameName(word, node.Alias)) {
			return word
		}
	}
	return ""
}

func nodeWords(nodes []api.Node, typed string) (words []string) {
	for _, node := range nodes {
		state := "offline"
		if node.Connected {
			state = "online"
		}
		words = append(words, nodeWord(node, typed)+"\t"+state)
	}
	return words
}

func tagWords(nodes []api.Node, prefix string) (words []string) {
	for _, node := range nodes {
		for _, tag := range node.Tags {
			words = append(words, prefix+tag)
		}
	}
	return plainOnly(words)
}

func (c *cli) offerNodes(ctx context.Context, line typing) []string {
	return nodeWords(lookUp(ctx, c, api.ListNodes).Nodes, line.word)
}

func (c *cli) offerNodesAndTags(ctx context.Context, line typing) []string {
	nodes := lookUp(ctx, c, api.ListNodes).Nodes
	return append(nodeWords(nodes, line.word), tagWords(nodes, "@")...)
}

func (c *cli) offerNodePrefixes(ctx context.Context, line typing) (words []string) {
	for _, offered := range c.offerNodesAndTags(ctx, line) {
		word, _, _ := strings.Cut(offered, "\t")
		words = append(words, word+":")
	}
	return words
}

func (c *cli) offerTags(ctx context.Context, line typing) []string {
	if line.cmd.Name() != "untag" {
		line.node = ""
	}
	return tagWords(c.nodesMeant(ctx, line.node), "")
}

// nodesMeant returns the nodes of a name or a tag, and for neither all.
func (c *cli) nodesMeant(ctx context.Context, name string) []api.Node {
	tag, isTag := strings.CutPrefix(name, "@")
	if name != "" && !isTag {
		described, _ := api.Describe.Call(ctx, c.client(), api.NodeParams{Node: name}) // Then it has no commands or tags.
		return []api.Node{described.Node}
	}
	return slices.DeleteFunc(lookUp(ctx, c, api.ListNodes).Nodes, func(node api.Node) bool { return isTag && !slices.Contains(node.Tags, tag) })
}

func (c *cli) offerInvokable(ctx context.Context, line typing) (words []string) {
	for _, node := range c.nodesMeant(ctx, line.node) {
		words = append(words, node.Invokable...)
	}
	return plainOnly(words)
}

func (c *cli) offerDeclared(ctx context.Context, line typing) (words []string) {
	for _, node := range c.nodesMeant(ctx, line.node) {
		if line.cmd.Name() == "ungrant" {
			words = append(words, node.Granted...)
		} else {
			words = append(words, node.Commands...)
		}
	}
	return plainOnly(words)
}

// offerPatterns completes node:command, a half at a time.
func (c *cli) offerPatterns(ctx context.Context, line typing) (words []string) {
	node, _, hasNode := strings.Cut(line.word, ":")
	if !hasNode {
		return c.offerNodePrefixes(ctx, line)
	}
	line.node = node
	for _, command := range c.offerInvokable(ctx, line) {
		words = append(words, node+":"+command)
	}
	for _, name := range c.offerReadings(ctx, line) {
		words = append(words, node+":readings."+name)
	}
	return words
}

func (c *cli) offerReadings(ctx context.Context, line typing) []string {
	return plainOnly(c.readingNames(ctx, api.ReadingsParams{Node: line.node}))
}

func (c *cli) offerRequests(ctx context.Context, _ typing) (words []string) {
	for _, request := range lookUp(ctx, c, api.ListPending).Requests {
		words = append(words, request.ID)
	}
	return words
}

func (c *cli) offerSessions(ctx context.Context, _ typing) (words []string) {
	for _, session := range lookUp(ctx, c, api.ListSessions).Sessions {
		words = append(words, strings.TrimPrefix(session.Key, "agent:main:"))
	}
	return plainOnly(words)
}

func (c *cli) offerClients(ctx context.Context, _ typing) (words []string) {
	for _, device := range lookUp(ctx, c, api.ListDevices).Devices {
		words = append(words, device.DeviceID)
	}
	return plainOnly(words)
}
