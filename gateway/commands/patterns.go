package commands

import (
	"slices"

	"github.com/tidwall/match"
)

// Patterns select names. In a pattern, * stands for any text and ? for any
// one character.
type Patterns []string

// Match returns the first pattern that matches name.
func (p Patterns) Match(name string) (pattern string, ok bool) {
	i := slices.IndexFunc(p, func(pattern string) bool { return match.Match(name, pattern) })
	if i < 0 {
		return "", false
	}
	return p[i], true
}

// Matches reports whether any pattern matches name.
func (p Patterns) Matches(name string) bool {
	_, ok := p.Match(name)
	return ok
}

// IsPattern reports whether text can match more than itself.
func IsPattern(text string) bool { return match.IsPattern(text) }
