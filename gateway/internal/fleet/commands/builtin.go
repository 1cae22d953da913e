package commands

import "context"

// Builtin is a tool for a model that the gateway answers by itself, with no node's help.
type Builtin struct {
	Name, Description string
	Schema            map[string]any
	// Run takes a JSON object, and checks for itself what is allowed.
	Run func(ctx context.Context, arguments []byte) (string, error)
}
