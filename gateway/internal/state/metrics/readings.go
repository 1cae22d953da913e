package metrics

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/nodegate/nodegate/gateway/internal/readings"
)

// ReadingBytes bounds the lines of readings in one scrape.
const ReadingBytes = 8 << 20

// Node is one that a scraper may see.
type Node struct {
	Serial, ID, Label string
	Online            bool
	// Shows chooses its readings by their names.
	Shows func(name string) bool
}

// Readings returns, in Prometheus's text format, whether each node is online, and the
// numbers of its latest readings. It writes that format itself, since the library's
// objects for so many series would take ten times the memory.
func Readings(ctx context.Context, keeper *readings.Keeper, nodes []Node) ([][]byte, error) {
	online := header("nodegate_node_online", "Whether a node is connected.")
	sources, seen := map[string]source{}, map[string]bool{}
	for _, node := range nodes {
		labels := label("node_id", node.ID) + "," + label("node", node.Label)
		if seen[labels] { // They differ only in bytes that are not UTF-8.
			continue
		}
		seen[labels], sources[node.Serial] = true, source{labels, node.Shows}
		state := 0.0
		if node.Online {
			state = 1
		}
		online = appendSample(online, "nodegate_node_online", labels, state)
	}
	lines, err := gather(ctx, keeper, sources, ReadingBytes)
	if err == nil && lines.leftOut > 0 {
		lines, err = gather(ctx, keeper, sources, fairShare(slices.Collect(maps.Values(lines.wanted)), ReadingBytes))
	}
	leftOut := header("nodegate_readings_left_out", "Readings for which this scrape has no room.")
	leftOut = fmt.Appendf(leftOut, "nodegate_readings_left_out %d\n", lines.leftOut)
	return [][]byte{online, lines.values, lines.times, leftOut}, err
}

type source struct {
	labels string
	shows  func(name string) bool
}

type readingLines struct {
	values, times []byte
	// wanted is the bytes that all of an owner's readings would take.
	wanted  map[string]int
	leftOut int
}

// gather gives each owner at most share bytes.
func gather(ctx context.Context, keeper *readings.Keeper, sources map[string]source, share int) (readingLines, error) {
	lines := readingLines{
		values: header("nodegate_reading", "A number or boolean of a node's latest reading."),
		times:  header("nodegate_reading_timestamp_seconds", "When a node's latest reading was taken."),
		wanted: map[string]int{},
	}
	var used int
	err := keeper.EachLatest("", func(owner string, latest readings.Row) error {
		from, visible := sources[owner]
		if !visible || !from.shows(latest.Name) {
			return ctx.Err()
		}
		labels := from.labels + "," + label("name", latest.Name)
		values := valueLines(labels, latest)
		taken := appendSample(nil, "nodegate_reading_timestamp_seconds", labels, float64(latest.At)/1000)
		size := len(values) + len(taken)
		lines.wanted[owner] += size
		if lines.wanted[owner] > share || used+size > ReadingBytes {
			lines.leftOut++
		} else {
			used += size
			lines.values, lines.times = append(lines.values, values...), append(lines.times, taken...)
		}
		return ctx.Err()
	})
	return lines, err
}

// valueLines has each field once, though a value may repeat a name, or spell a path in two ways.
func valueLines(labels string, latest readings.Row) (lines []byte) {
	var seen []string
	readings.EachField(latest.Value, func(field readings.Field) {
		if name := label("field", string(field.Path)); !slices.Contains(seen, name) {
			seen = append(seen, name)
			lines = appendSample(lines, "nodegate_reading", labels+","+name, field.Number)
		}
	})
	return lines
}

// fairShare returns the most that each may have, so that those who want less get all.
func fairShare(wanted []int, room int) int {
	slices.Sort(wanted)
	for i, size := range wanted {
		if share := room / (len(wanted) - i); size > share {
			return share
		}
		room -= size
	}
	return ReadingBytes
}

func header(name, help string) []byte {
	return fmt.Appendf(nil, "# HELP %s %s\n# TYPE %[1]s gauge\n", name, help)
}

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// label has no control characters, which a person who looks at a scrape would get in a terminal.
func label(name, value string) string {
	printable := func(r rune) rune {
		if unicode.IsControl(r) {
			return unicode.ReplacementChar
		}
		return r
	}
	return name + `="` + labelEscapes.Replace(strings.Map(printable, value)) + `"`
}

func appendSample(lines []byte, name, labels string, value float64) []byte {
	lines = append(lines, name+"{"+labels+"} "...)
	return append(strconv.AppendFloat(lines, value, 'g', -1, 64), '\n')
}
