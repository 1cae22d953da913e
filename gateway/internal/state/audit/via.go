package audit

import "context"

// Via is the interface through which something was asked for.
type Via string

// The interfaces.
const (
	ViaCLI       Via = "cli"
	ViaHTTP      Via = "http"
	ViaWebSocket Via = "websocket"
	ViaMCP       Via = "mcp"
	ViaAgent     Via = "agent"
)

type viaKey struct{}

// WithVia returns a context for the work that an interface asks for.
func WithVia(ctx context.Context, via Via) context.Context {
	return context.WithValue(ctx, viaKey{}, via)
}

// ViaOf returns what WithVia was given, or "".
func ViaOf(ctx context.Context) Via {
	via, _ := ctx.Value(viaKey{}).(Via)
	return via
}
