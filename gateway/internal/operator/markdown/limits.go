package markdown

import "strings"

// The parser's time grows with the square of some of these, and it cannot be interrupted.
const (
	maxBytes = 64 << 10
	maxLines = 4000
	// maxMarks counts what can open or close an inline element.
	maxMarks = 3000
	// maxLineStart is how far quotations and lists may indent a line.
	maxLineStart = 100
	// maxWord is the longest stretch without a space, in which the parser looks for addresses.
	maxWord = 4000
	// maxCells bounds tables, whose short rows are filled up to the width of the first.
	maxCells = 50_000
)

// These bound the result.
const (
	maxDepth    = 32
	maxElements = 10_000
	// A reference repeats its address, so that counts too.
	addressBytesPerElement = 32
)

// isModest reports whether a text is quick to parse.
func isModest(source string) bool {
	if len(source) > maxBytes {
		return false
	}
	var lines, marks, columns int
	for line := range strings.Lines(source) {
		lines++
		columns = max(columns, strings.Count(line, "|")+1)
		for _, mark := range "*_~[]<`" {
			marks += strings.Count(line, string(mark))
		}
		start := line[:len(line)-len(strings.TrimLeft(line, " \t>-+*.)0123456789"))]
		if len(start) > maxLineStart && strings.Trim(start, "-") != "" {
			return false
		}
	}
	for word := range strings.FieldsSeq(source) {
		if len(word) > maxWord {
			return false
		}
	}
	return lines <= maxLines && marks <= maxMarks && lines*columns <= maxCells
}
