package pairing

import (
	"slices"
	"strings"
	"unicode"
)

// IsPrefix reports whether query is enough of an id's start to name it. One or
// two characters may be a slip of the finger.
func IsPrefix(query, id string) bool { return len(query) >= 3 && strings.HasPrefix(id, query) }

// Find returns the node that a person means by an id, a name or the start of
// an id. An exact id wins; any other match must be the only one.
func (r *Registry) Find(query string) (*Node, error) {
	query = strings.TrimSpace(query)
	if query == "" {
		return nil, invalid("name a node")
	}
	if node := r.Node(query); node != nil {
		return node, nil
	}
	var match *Node
	var ids []string
	name := slug(query)
	for _, node := range r.Nodes() {
		if IsPrefix(query, node.NodeID) || node.Name() == query || name != "" && slug(node.Name()) == name {
			match, ids = node, append(ids, node.NodeID)
		}
	}
	switch slices.Sort(ids); len(ids) {
	case 0:
		return nil, invalid(`unknown node %q: "nodegate nodes status" lists the paired ones`, query)
	case 1:
		return match, nil
	default:
		return nil, invalid("ambiguous node %q: it matches %d ids, so use one of %q", query, len(ids), ids[:min(len(ids), 20)])
	}
}

// slug lets "kitchen-pi" name "Kitchen Pi".
func slug(name string) string {
	words := strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return strings.ToLower(strings.Join(words, "-"))
}
