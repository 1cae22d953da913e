// Package declared is what a node host and the gateway must agree on about the
// commands that a node declares. The catalogue and the checks are in package commands.
package declared

import "github.com/go-json-experiment/json/jsontext"

// Names of commands that both treat specially.
const (
	Notify  = "system.notify"
	FileGet = "file.get"
	FilePut = "file.put"
)

// MaxInlineFile is the largest file that FileGet and FilePut carry without a stream.
const MaxInlineFile = 1 << 20

// Info is what a node may say of a command in its hello's commandInfo.
type Info struct {
	Description string         `json:"description,omitempty"`
	Params      jsontext.Value `json:"params,omitzero"`
}
