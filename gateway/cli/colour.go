package cli

import (
	"io"
	"os"

	"github.com/nodegate/nodegate/gateway/internal/cmdline"
)

// colour is the escape sequence that shows a state. All have one length, so a
// table stays aligned if every cell of a column is painted.
type colour string

const (
	plain   colour = "\x1b[39m"
	good    colour = "\x1b[32m"
	bad     colour = "\x1b[31m"
	waiting colour = "\x1b[33m"
	label   colour = "\x1b[36m"
)

// showsColour reports whether a stream is a terminal whose user wants colour.
func showsColour(stream io.Writer) bool {
	return cmdline.IsTerminal(stream) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

// paint returns text as one safe line, in colour if the stream shows that. Write
// it to the stream directly, since printf and remark would escape the colour. For
// a table, use paintedTable.
func paint(stream io.Writer, state colour, text string) string {
	if !showsColour(stream) {
		return safe(text)
	}
	return string(state) + safe(text) + string(plain)
}
