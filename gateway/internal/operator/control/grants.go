package control

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/pairing"
)

func (c *Control) grant(_ context.Context, caller access.Principal, params api.GrantParams) (api.Changed, error) {
	whom, err := c.selectNodes(params.Node)
	if err != nil {
		return api.Changed{}, err
	}
	declared := whom.commands(func(node *pairing.Node) []string { return node.Commands })
	byNameOnly := whom.commands(func(node *pairing.Node) []string {
		return node.LastOrigin.Unapprovable(node.Commands)
	})
	grant, err := expand(params, missing(declared, byNameOnly))
	skipped := whom.skippedBy(params)
	if err != nil && skipped != nil {
		return api.Changed{}, fault.Invalid("%v that a pattern can grant; %s", err, skipped[0])
	}
	if err != nil {
		return api.Changed{}, err
	}
	did := fmt.Sprintf("granted %s %s", whom, describeGrant(grant))
	if whom.tag == "" {
		_, err := c.Registry.Grant(whom.nodes[0].NodeID, grant)
		result, err := c.conclude(caller, whom, whom.nodes, did, err)
		result.Warnings = append(result.Warnings, skipped...)
		return result, err
	}

	if unknown := missing(grant.Commands, declared); unknown != nil {
		return api.Changed{}, fault.Invalid("no member of %s declares %.80q, so nothing was changed; they declare %.80q", whom, unknown[0], first(declared))
	}
	changed, err := c.Registry.GrantEach(whom.nodes, grant)
	result, err := c.conclude(caller, whom, changed, did, err)
	result.Warnings = append(result.Warnings, skipped...)
	named := slices.DeleteFunc(slices.Clone(grant.Commands), func(command string) bool { return !slices.Contains(params.Commands, command) })
	for i := range result.Members {
		result.Members[i].Undeclared = missing(named, whom.nodes[i].Commands)
	}
	return result, err
}

// skippedBy returns a warning if a grant's patterns match commands that are given only by
// name, and that a node still lacks.
func (s selection) skippedBy(params api.GrantParams) []string {
	lacking := s.commands(func(node *pairing.Node) []string {
		return slices.DeleteFunc(slices.Clone(node.LastOrigin.Unapprovable(node.Commands)), func(command string) bool {
			return slices.Contains(node.Granted, command) || slices.Contains(params.Commands, command) || !pattern.Globs(params.Commands).Matches(command)
		})
	})
	if params.Literal || len(lacking) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("skipped %.80q, which an OpenClaw node is granted only by name", first(lacking))}
}

func (c *Control) ungrant(_ context.Context, caller access.Principal, params api.GrantParams) (api.Changed, error) {
	whom, err := c.selectNodes(params.Node)
	if err != nil {
		return api.Changed{}, err
	}
	known := whom.commands(func(node *pairing.Node) []string { return slices.Concat(node.Granted, node.Commands) })
	grant, err := expand(params, known)
	if err != nil {
		return api.Changed{}, err
	}
	// A typing mistake must not leave the operator believing a right gone.
	if unknown := missing(grant.Commands, known); unknown != nil {
		granted := whom.commands(func(node *pairing.Node) []string { return node.Granted })
		return api.Changed{}, fault.Invalid("%s has no command %.80q; it is granted %.80q", whom, unknown[0], first(granted))
	}
	newWarnings := c.watchWarnings()
	changed, err := c.Registry.UngrantEach(whom.nodes, grant)
	result, err := c.conclude(caller, whom, changed, fmt.Sprintf("took from %s %s", whom, describeGrant(grant)), err)
	result.Warnings = append(result.Warnings, newWarnings()...)
	return result, err
}

// commands returns the sorted set of the commands that of gives for any of the nodes.
func (s selection) commands(of func(*pairing.Node) []string) []string {
	set := map[string]struct{}{}
	for _, node := range s.nodes {
		for _, command := range of(node) {
			set[command] = struct{}{}
		}
	}
	return slices.Sorted(maps.Keys(set))
}

// missing returns those of the commands that are not in a sorted set, or nil.
func missing(commands, set []string) (absent []string) {
	for _, command := range commands {
		if _, found := slices.BinarySearch(set, command); !found {
			absent = append(absent, command)
		}
	}
	return absent
}

// expand replaces each pattern with the candidates that it matches.
func expand(params api.GrantParams, candidates []string) (pairing.Grant, error) {
	grant := pairing.Grant{Scopes: params.Scopes, Plaintext: params.Plaintext}
	for _, name := range params.Commands {
		matches := []string{strings.TrimSpace(name)}
		if glob := pattern.Globs(matches); pattern.IsPattern(name) && !params.Literal {
			matches = slices.DeleteFunc(slices.Clone(candidates), func(command string) bool { return !glob.Matches(command) })
		}
		if len(matches) == 0 {
			return grant, fault.Invalid("the pattern %q matches none of the node's commands", name)
		}
		grant.Commands = append(grant.Commands, matches...)
	}
	if grant.Commands == nil && len(grant.Scopes) == 0 && !grant.Plaintext {
		return grant, fault.Invalid("name a command, a scope or plaintext")
	}
	slices.Sort(grant.Commands)
	grant.Commands = slices.Compact(grant.Commands)
	return grant, nil
}

func describeGrant(grant pairing.Grant) string {
	var rights []string
	if len(grant.Commands) > 0 {
		rights = append(rights, fmt.Sprintf("the commands %q", grant.Commands))
	}
	if len(grant.Scopes) > 0 {
		rights = append(rights, fmt.Sprintf("the scopes %v", grant.Scopes))
	}
	if grant.Plaintext {
		rights = append(rights, "plaintext connections")
	}
	return strings.Join(rights, " and ")
}
