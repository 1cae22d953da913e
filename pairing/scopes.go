package pairing

import "slices"

// Scope is a kind of thing that a node or a control client may do. No scope
// includes another.
type Scope = string

// The scopes.
const (
	ScopeRead    Scope = "read"    // list and watch
	ScopeWrite   Scope = "write"   // chat
	ScopeExecute Scope = "execute" // invoke granted node commands
	ScopeAdmin   Scope = "admin"   // pair, trust and configure
	ScopeTalk    Scope = "talk"    // a node may read the speech service's key
	ScopeRefresh Scope = "refresh" // a device may swap its token for a new one
)

// Scopes is a set of scopes.
type Scopes []Scope

// Has reports whether scope is in the set.
func (s Scopes) Has(scope Scope) bool { return slices.Contains(s, scope) }

// NodeScopes returns the scopes that a node can have.
func NodeScopes() Scopes { return Scopes{ScopeRead, ScopeWrite, ScopeExecute, ScopeAdmin, ScopeTalk} }

// DeviceScopes returns the scopes that a control client can have.
func DeviceScopes() Scopes {
	return Scopes{ScopeRead, ScopeWrite, ScopeExecute, ScopeAdmin, ScopeRefresh}
}

// Within returns an error that names a scope of s that is not known.
func (s Scopes) Within(known Scopes) error {
	if unknown := without(s, known...); unknown != nil {
		return invalid("there is no scope %q: use %v", unknown[0], known)
	}
	return nil
}

// replacesDefaults reports whether a choice is taken as it is, because it names
// read or write. Any other adds to what the node would have.
func (s Scopes) replacesDefaults() bool { return s.Has(ScopeRead) || s.Has(ScopeWrite) }

// startingScopes returns a new node's scopes.
func startingScopes(chosen Scopes) (Scopes, error) {
	if !chosen.replacesDefaults() {
		chosen = union(chosen, Scopes{ScopeRead, ScopeWrite})
	}
	return union(chosen), chosen.Within(NodeScopes())
}
