package pairing

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// MaxName is the most characters in a new name.
const MaxName = 64

// nameKey is equal for names that a person takes for the same, such as
// "kitchen-pi" and "Kitchen Pi", in any Unicode form.
func nameKey(name string) string {
	name = norm.NFKC.String(name)
	key := make([]byte, 0, MaxName)
	inWord := false
	for _, r := range name {
		wasInWord := inWord
		inWord = unicode.IsLetter(r) || unicode.IsDigit(r) || wasInWord && isAccent(r)
		if inWord && !wasInWord && len(key) > 0 {
			key = append(key, '-')
		}
		if inWord {
			key = utf8.AppendRune(key, unicode.ToLower(r))
		}
	}
	if len(key) == 0 || string(key) == name { // A name of symbols alone stands for itself.
		return name
	}
	return string(key)
}

// isAccent reports whether r changes the letter before it, as vowel signs do.
func isAccent(r rune) bool {
	return r > unicode.MaxASCII && unicode.IsMark(r) && !unicode.Is(unicode.Variation_Selector, r)
}

// SameName reports whether two names compare equal.
func SameName(a, b string) bool {
	return a != "" && b != "" && !plainlyDiffer(a, b) && nameKey(a) == nameKey(b)
}

// plainlyDiffer reports whether the letters and digits of two names differ before either
// leaves ASCII. Each pattern is compared with each node, and this settles most pairs
// in a fraction of the time that their keys take.
func plainlyDiffer(a, b string) bool {
	for {
		a, b = skipPunctuation(a), skipPunctuation(b)
		switch {
		case a != "" && a[0] > unicode.MaxASCII, b != "" && b[0] > unicode.MaxASCII:
			return false
		case a == "" || b == "":
			return a != b
		case unicode.ToLower(rune(a[0])) != unicode.ToLower(rune(b[0])):
			return true
		}
		a, b = a[1:], b[1:]
	}
}

// skipPunctuation returns text from its first letter, digit or byte beyond ASCII.
func skipPunctuation(text string) string {
	for i := range len(text) {
		if r := rune(text[i]); r > unicode.MaxASCII || unicode.IsLetter(r) || unicode.IsDigit(r) {
			return text[i:]
		}
	}
	return ""
}

// reserved reports whether a pattern would take text for something other than one node.
func reserved(text string) bool { return text == "self" || text == "*" || IsTag(text) }

// NotATag returns an error if query is a tag, for whatever takes just one node.
func NotATag(query string) error {
	if IsTag(query) {
		return invalid(`%.80q is a tag, and this takes one node: give its name or its id`, query)
	}
	return nil
}

// Query returns what Find takes for an id. That is the id itself, except that a
// stored one which looks like a tag gets a backslash in front.
func Query(id string) string {
	if IsTag(id) {
		return `\` + id
	}
	return id
}

// index keeps byKey in step with the replacement of a node. Either may be nil.
// The caller holds mu.
func (r *Registry) index(old, node *Node) {
	if old != nil && node != nil && old.Name() == node.Name() {
		return
	}
	for _, key := range old.keys() {
		r.byKey[key] = slices.DeleteFunc(r.byKey[key], func(id string) bool { return id == old.NodeID })
		if len(r.byKey[key]) == 0 {
			delete(r.byKey, key)
		}
	}
	for _, key := range node.keys() {
		r.byKey[key] = append(r.byKey[key], node.NodeID)
	}
}

func (n *Node) keys() []string {
	if n == nil {
		return nil
	}
	return slices.Compact([]string{nameKey(n.NodeID), nameKey(n.Name())})
}

func idOf(n *Node) string   { return n.NodeID }
func nameOf(n *Node) string { return n.Alias }

// claimOf returns the claimed name of a node that has no name.
func claimOf(n *Node) string {
	if n.Alias != "" {
		return ""
	}
	return n.DisplayName
}

// matching returns the nodes of which a field compares equal to text. The caller holds mu.
func (r *Registry) matching(text string, field func(*Node) string) (nodes []*Node) {
	for _, id := range r.byKey[nameKey(text)] {
		if node := r.nodes[id]; SameName(field(node), text) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// IsPrefix reports whether query is enough of an id's start to name it. One or
// two characters may be a slip of the finger.
func IsPrefix(query, id string) bool { return len(query) >= 3 && strings.HasPrefix(id, query) }

// Find returns the node that a person means. It tries an id, then a name, then the
// claimed name of a node that has no name, then the start of an id. The first
// step that matches decides, and several matches in it are an error. A retired
// name or id ends the search, since its user means the node that is gone. A tag
// is an error.
func (r *Registry) Find(query string) (*Node, error) {
	if err := NotATag(query); err != nil {
		return nil, err
	}
	query = strings.TrimSpace(query)
	if query == "" {
		return nil, invalid("name a node")
	}
	matches := r.candidates(query)
	switch len(matches) {
	case 0:
		if gone := r.RetiredUnder(query); gone != nil {
			return nil, invalid(`unknown node %.80q: it was %s, and "nodegate nodes status" lists the paired ones`, query, gone.Fate())
		}
		if len(r.Tagged(query)) > 0 {
			return nil, invalid(`unknown node %.80q: for the nodes with that tag, write %.81q`, query, "@"+query)
		}
		return nil, invalid(`unknown node %.80q: "nodegate nodes status" lists the paired ones`, query)
	case 1:
		return matches[0], nil
	}
	ids := idsOf(matches)
	return nil, invalid("ambiguous node %.80q: it matches %d ids, so use one of %.80q", query, len(ids), ids[:min(len(ids), 20)])
}

func idsOf(nodes []*Node) (ids []string) {
	for _, node := range nodes {
		ids = append(ids, node.NodeID)
	}
	slices.Sort(ids)
	return ids
}

func (r *Registry) candidates(query string) (matches []*Node) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if node := r.nodes[query]; node != nil {
		return []*Node{node}
	}
	if id := strings.TrimPrefix(query, `\`); IsTag(id) && r.nodes[id] != nil {
		return []*Node{r.nodes[id]}
	}
	if named := r.matching(query, nameOf); named != nil {
		return named
	}
	if r.retiredUnder(query) != nil {
		return nil
	}
	if claiming := r.matching(query, claimOf); claiming != nil {
		return claiming
	}
	for id, node := range r.nodes {
		if IsPrefix(query, id) {
			matches = append(matches, node)
		}
	}
	return matches
}

// AnswersTo reports whether text in a pattern means this node: by its id, its
// name or a tag, and never by what it claims. Another spelling of its name counts
// only while that means no other node too.
func (n *Node) AnswersTo(text string) bool {
	if IsTag(text) {
		return n.HasTag(text)
	}
	if text == n.NodeID || text == n.Alias {
		return true
	}
	return SameName(text, n.Alias) && n.isFoundBy(text)
}

// OnlyClaims reports whether text finds this node only because it calls itself
// so. No pattern goes by that.
func (n *Node) OnlyClaims(text string) bool {
	return !IsTag(text) && text != n.NodeID && SameName(text, claimOf(n)) && n.isFoundBy(text)
}

func (n *Node) isFoundBy(text string) bool {
	matches := n.registry.candidates(text)
	return len(matches) == 1 && matches[0].Serial == n.Serial
}

// holder returns a node, other than own, whose name or id compares equal to name.
// Own may be nil. The caller holds mu.
func (r *Registry) holder(name string, own *Node) *Node {
	return firstOther(slices.Concat(r.matching(name, nameOf), r.matching(name, idOf)), own)
}

func firstOther(nodes []*Node, own *Node) *Node {
	for _, node := range nodes {
		if own == nil || node.Serial != own.Serial {
			return node
		}
	}
	return nil
}

// checkName returns why the operator cannot give a name to own, which is nil for
// a newcomer.
func (r *Registry) checkName(name string, own *Node) error {
	switch length := utf8.RuneCountInString(norm.NFC.String(name)); {
	case length > MaxName:
		return invalid("a name may have %d characters, and this one has %d", MaxName, length)
	case strings.ContainsFunc(name, unicode.IsControl):
		return invalid("a name cannot hold control characters, as %q does", name)
	case reserved(name) || nameKey(name) == "self":
		return invalid(`%q cannot be a name: "self", "*" and what starts with "@" have a meaning in patterns`, name)
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	if other := r.holder(name, own); other != nil {
		return invalid("the name %q is in use by the node %.80q: choose another, or rename that one first", name, other.NodeID)
	}
	return nil
}

// checkNewID returns why no newcomer may have an id, unless it continues the node
// own. The caller holds mu.
func (r *Registry) checkNewID(id string, own *Node) error {
	if r.nodes[id] != nil { // Stored ids stay.
		return nil
	}
	if reserved(id) {
		return invalid(`%.80q cannot be an id: "self", "*" and what starts with "@" have a meaning in patterns`, id)
	}
	if other := firstOther(r.matching(id, nameOf), own); other != nil {
		return invalid("the id %.80q is the name of the paired node %.80q: rename that node, or give this one another id", id, other.NodeID)
	}
	return nil
}

// proposeName returns the name that approving a claim gives, which is the one
// shown if that is free. Own is the node that it continues, or nil. The caller
// holds mu.
func (r *Registry) proposeName(claim Declaration, own *Node) string {
	if own != nil && own.Alias != "" {
		return own.Alias
	}
	base := cmp.Or(asName(claim.DisplayName), asName(claim.NodeID), "node")
	name := cut(base, MaxName)
	for number := 2; nameKey(name) == "self" || r.holder(name, own) != nil || r.retired[nameKey(name)] != nil; number++ {
		suffix := fmt.Sprint("-", number)
		name = cut(base, MaxName-len(suffix)) + suffix
	}
	return name
}

// asName removes from a claim what no name may hold.
func asName(claim string) string {
	words := strings.FieldsFunc(norm.NFC.String(claim), func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	return strings.TrimLeft(strings.Join(words, " "), "@* ")
}

func cut(text string, characters int) string {
	return strings.TrimSpace(fmt.Sprintf("%.*s", characters, text))
}

// Rename sets a node's name. A blank one brings back the node's own claim.
func (r *Registry) Rename(id, name string) (*Node, error) {
	name = strings.TrimSpace(name)
	r.writing.Lock()
	defer r.writing.Unlock()
	if node := r.Node(id); node != nil && name != "" && name != node.Alias {
		if err := r.checkName(name, node); err != nil {
			return nil, err
		}
	}
	return r.edit(id, false, func(node *Node) { node.Alias = name })
}

// Collision is a stored name that could not be given today.
type Collision struct {
	NodeID string
	Reason error
}

// Collisions returns the nodes whose name or id is ambiguous, by id.
func (r *Registry) Collisions() (collisions []Collision) {
	for _, node := range r.Nodes() {
		r.mu.RLock()
		other := r.holder(node.Alias, node)
		r.mu.RUnlock()
		switch {
		case other != nil:
			reason := invalid("its name %.80q is also the name or the id of %.80q", node.Alias, other.NodeID)
			collisions = append(collisions, Collision{node.NodeID, reason})
		case reserved(node.Name()) && claimOf(node) == "":
			collisions = append(collisions, Collision{node.NodeID, invalid("%.80q has another meaning in patterns", node.Name())})
		}
	}
	slices.SortFunc(collisions, func(a, b Collision) int { return strings.Compare(a.NodeID, b.NodeID) })
	return collisions
}
