package pairing

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// MaxTags is the most tags that one node can have.
const MaxTags = 64

// IsTag reports whether text, where a node is expected, stands for the members
// of a tag. Such text never means an id or a name.
func IsTag(text string) bool { return strings.HasPrefix(strings.TrimSpace(text), "@") }

// TagOf returns the stored spelling of a tag, which may be written with its "@",
// in either case and in any Unicode form.
func TagOf(text string) string {
	return strings.ToLower(norm.NFKC.String(strings.TrimPrefix(strings.TrimSpace(text), "@")))
}

// parseTags returns the set of tags that the operator has written.
func parseTags(texts []string) (tags []string, err error) {
	for _, text := range texts {
		tag := TagOf(text)
		if !wellFormedTag(tag) {
			return nil, invalid(`%.80q cannot be a tag: use 1 to %d letters, digits, "-", "_" and ".", starting with a letter or a digit`, text, MaxName)
		}
		tags = append(tags, tag)
	}
	tags = union(tags)
	if len(tags) > MaxTags {
		return nil, invalid("a node may have %d tags, and these are %d", MaxTags, len(tags))
	}
	return tags, nil
}

// wellFormedTag leaves out whatever has a meaning in a pattern, a list or a shell.
func wellFormedTag(tag string) bool {
	for i, r := range tag {
		joins := isAccent(r) || strings.ContainsRune("-_.", r)
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) && (i == 0 || !joins) {
			return false
		}
	}
	return tag != "" && utf8.RuneCountInString(tag) <= MaxName
}

// HasTag reports whether the node is a member of a tag, in any of its spellings.
func (n *Node) HasTag(tag string) bool { return holds(n.Tags, TagOf(tag)) }

// Tagged returns the nodes that have any of the tags, each once and in no order.
// It takes time for those alone, however many others there are.
func (r *Registry) Tagged(texts ...string) (members []*Node) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var earlier []string
	for _, text := range texts {
		tag := TagOf(text)
		for id := range r.byTag[tag] {
			node := r.nodes[id]
			if !slices.ContainsFunc(earlier, func(other string) bool { return holds(node.Tags, other) }) {
				members = append(members, node)
			}
		}
		earlier = append(earlier, tag)
	}
	return members
}

// Members is Tagged for a person's query. A tag that has no member is an error.
func (r *Registry) Members(tag string) ([]*Node, error) {
	members := r.Tagged(tag)
	if len(members) == 0 {
		return nil, invalid(`no node has the tag %.80q: "nodegate nodes status" shows the tags, and "nodegate nodes tag" gives one`, TagOf(tag))
	}
	return members, nil
}

// indexTags keeps byTag in step with the replacement of a node. Either may be nil.
// The caller holds mu.
func (r *Registry) indexTags(old, node *Node) {
	if slices.Equal(old.tags(), node.tags()) {
		return
	}
	for _, tag := range old.tags() {
		delete(r.byTag[tag], old.NodeID)
		if len(r.byTag[tag]) == 0 {
			delete(r.byTag, tag)
		}
	}
	for _, tag := range node.tags() {
		if r.byTag[tag] == nil {
			r.byTag[tag] = map[string]struct{}{}
		}
		r.byTag[tag][node.NodeID] = struct{}{}
	}
}

func (n *Node) tags() []string {
	if n == nil {
		return nil
	}
	return n.Tags
}

// Tag gives tags to nodes in one transaction, and returns the nodes that changed.
func (r *Registry) Tag(nodes []*Node, texts []string) ([]*Node, error) {
	tags, err := parseTags(texts)
	if err != nil {
		return nil, err
	}
	return r.editEach(nodes, false, func(node *Node) error {
		node.Tags = union(node.Tags, tags)
		if len(node.Tags) > MaxTags {
			return invalid("a node may have %d tags, and %.80q would have %d", MaxTags, node.Label(), len(node.Tags))
		}
		return nil
	})
}

// Untag takes tags from nodes, even if it returns an UnstoredError, and returns the
// nodes that changed. A tag that none of them has is an error, since a typing
// mistake must not leave the operator believing a right gone.
func (r *Registry) Untag(nodes []*Node, texts []string) ([]*Node, error) {
	tags, err := parseTags(texts)
	if err != nil {
		return nil, err
	}
	for _, tag := range tags {
		switch {
		case slices.ContainsFunc(nodes, func(node *Node) bool { return holds(node.Tags, tag) }):
		case len(nodes) == 1:
			return nil, invalid("%.80q does not have the tag %q; its tags are %q", nodes[0].Label(), tag, nodes[0].Tags)
		default:
			return nil, invalid("none of those %d nodes has the tag %q", len(nodes), tag)
		}
	}
	return r.editEach(nodes, true, func(node *Node) error {
		node.Tags = without(node.Tags, tags...)
		return nil
	})
}
