// Package pattern matches names, and commands on nodes, against what the
// operator has written.
package pattern

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/match"
)

// Globs select names. In a pattern, * stands for any text and ? for any
// one character.
type Globs []string

// Match returns the first pattern that matches name.
func (p Globs) Match(name string) (pattern string, ok bool) {
	i := slices.IndexFunc(p, func(pattern string) bool { return match.Match(name, pattern) })
	if i < 0 {
		return "", false
	}
	return p[i], true
}

// Matches reports whether any pattern matches name.
func (p Globs) Matches(name string) bool {
	_, ok := p.Match(name)
	return ok
}

// IsPattern reports whether text can match more than itself.
func IsPattern(text string) bool { return match.IsPattern(text) }

// Self stands, in a Rules pattern, for the node that is speaking.
const Self = "self"

// Rules are node:command patterns. The node is an id, a name, @TAG, Self or *.
// What a node claims to be called never counts.
type Rules []string

// Check returns an error that names a pattern of the wrong form.
func (r Rules) Check() error {
	for _, rule := range r {
		if node, command := splitRule(rule); node == "" || node == "@" || command == "" {
			return fmt.Errorf("%q must have the form node:command, such as kitchen:camera.snap or *:system.notify", rule)
		}
		if _, rest, _ := strings.Cut(rule, ":"); strings.Contains(rest, ",") { // A name may have one, before the colon.
			return fmt.Errorf("%q is one pattern, since a comma separates nothing: give each node:command by itself", rule)
		}
	}
	return nil
}

// Cover reports whether a pattern covers a command on a node. Names reports
// whether the node part of a pattern, other than *, means that node.
func (r Rules) Cover(names func(string) bool, command string) bool {
	return slices.ContainsFunc(r, func(rule string) bool {
		node, glob := splitRule(rule)
		return match.Match(command, glob) && (node == "*" || node != "" && names(node))
	})
}

// Mention reports whether a pattern covers any command on a node. Names is as for Cover.
func (r Rules) Mention(names func(string) bool) bool {
	return slices.ContainsFunc(r, func(rule string) bool {
		node, _ := splitRule(rule)
		return node == "*" || node != "" && names(node)
	})
}

// readingPrefix begins the command of a pattern that is about readings.
const readingPrefix = "readings."

// Readings returns the patterns that spell out "readings.", without that, so that
// they cover the names of readings. One such as *:* is about commands alone.
func (r Rules) Readings() (names Rules) {
	for _, rule := range r {
		node, command := splitRule(rule)
		if glob, ok := strings.CutPrefix(command, readingPrefix); ok {
			names = append(names, node+":"+glob)
		}
	}
	return names
}

// Nodes returns the ids, names and tags that the patterns spell out.
func (r Rules) Nodes() (names []string) {
	for _, rule := range r {
		if node, _ := splitRule(rule); node != "*" && node != Self && !slices.Contains(names, node) {
			names = append(names, node)
		}
	}
	return names
}

// splitRule cuts at the last colon, since an id may be a MAC address.
func splitRule(rule string) (node, command string) {
	i := strings.LastIndexByte(rule, ':')
	return rule[:max(i, 0)], rule[i+1:]
}
