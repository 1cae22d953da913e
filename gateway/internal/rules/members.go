package rules

import (
	"fmt"
	"reflect"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/vm/runtime"
)

// memberFunction has a space in it, so that no expression can call it.
const memberFunction = "required member"

// strictMembers makes one expression fail on a missing member, which expr-lang takes
// for nil, unless the expression allows for that with ?., ?? or a comparison with nil.
func strictMembers() []expr.Option {
	guarded := guardedMembers{}
	return []expr.Option{expr.Function(memberFunction, requiredMember), expr.Patch(guarded), expr.Patch(memberPatcher{guarded})}
}

func requiredMember(args ...any) (any, error) {
	object, isObject := args[0].(map[string]any)
	name, isName := args[1].(string)
	if !isObject || !isName {
		return runtime.Fetch(args[0], args[1]), nil // The caller turns its panic into an error.
	}
	member, found := object[name]
	if !found {
		return nil, fmt.Errorf("there is no member %.80q: check its spelling, or give a default with ??", name)
	}
	return member, nil
}

// guardedMembers collects the members that may be missing.
type guardedMembers map[*ast.MemberNode]bool

func (g guardedMembers) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.ChainNode:
		g.add(n.Node)
	case *ast.BinaryNode:
		compares := n.Operator == "==" || n.Operator == "!="
		if n.Operator == "??" || compares && isNil(n.Right) {
			g.add(n.Left)
		}
		if compares && isNil(n.Left) {
			g.add(n.Right)
		}
	}
}

func (g guardedMembers) add(node ast.Node) {
	switch n := node.(type) {
	case *ast.MemberNode:
		g[n] = true
		g.add(n.Node)
	case *ast.BinaryNode:
		if n.Operator == "??" { // The b of a ?? b ?? c.
			g.add(n.Right)
		}
	}
}

func isNil(node ast.Node) bool {
	_, ok := node.(*ast.NilNode)
	return ok
}

// memberPatcher turns each other member into a call of requiredMember. It leaves a
// member of what has a known type to the compiler's own checks.
type memberPatcher struct{ guarded guardedMembers }

func (p memberPatcher) Visit(node *ast.Node) {
	member, ok := (*node).(*ast.MemberNode)
	if !ok || p.guarded[member] || member.Method || member.Node.Type().Kind() != reflect.Interface {
		return
	}
	ast.Patch(node, &ast.CallNode{Callee: &ast.IdentifierNode{Value: memberFunction}, Arguments: []ast.Node{member.Node, member.Property}})
}
