package pairing

import (
	"slices"
	"strings"
)

// Commands, caps and scopes are kept as sets: sorted, with no blanks or repeats.

// union returns the set of the lists' names, trimmed.
func union[S ~[]string](lists ...S) S {
	set := slices.Concat(lists...)
	for i, name := range set {
		set[i] = strings.TrimSpace(name)
	}
	slices.Sort(set)
	return without(slices.Compact(set), "")
}

func holds(set []string, name string) bool {
	_, found := slices.BinarySearch(set, name)
	return found
}

// without returns a copy of list that lacks the names, or nil if none is left.
func without[S ~[]string](list S, names ...string) S {
	if !slices.IsSorted(names) {
		names = slices.Sorted(slices.Values(names))
	}
	var rest S
	for _, name := range list {
		if !holds(names, name) {
			rest = append(rest, name)
		}
	}
	return rest
}

// common returns the names that are in both sets.
func common(a, b []string) []string { return without(a, without(a, b...)...) }
