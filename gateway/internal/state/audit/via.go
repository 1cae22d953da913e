package audit

// Via is the interface through which something was asked for.
type Via = string

// The interfaces.
const (
	ViaCLI       Via = "cli"
	ViaHTTP      Via = "http"
	ViaWebSocket Via = "websocket"
	ViaMCP       Via = "mcp"
	ViaAgent     Via = "agent"
	ViaRule      Via = "rule"
	ViaMQTT      Via = "mqtt"
)
