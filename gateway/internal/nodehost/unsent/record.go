package unsent

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"iter"
	"strconv"

	"github.com/nodegate/nodegate/frames/peerjson"
)

// record is a reading in a segment. It is a stored format: a line of a checksum and the
// fields, with tabs between them, which neither a name nor compact JSON can hold. It has a
// newline before it too, so that it never continues a torn or damaged line.
type record struct {
	seq    int64 // nanoseconds since the boot
	wallMs int64
	name   string
	value  []byte
}

func checksum(fields []byte) []byte { return fmt.Appendf(nil, "%08x", crc32.ChecksumIEEE(fields)) }

func (r record) appendTo(text []byte) []byte {
	fields := fmt.Appendf(nil, "%d\t%d\t%s\t%s", r.seq, r.wallMs, r.name, r.value)
	return fmt.Appendf(text, "\n%s\t%s\n", checksum(fields), fields)
}

func parseRecord(line []byte) (_ record, whole bool) {
	sum, rest, _ := bytes.Cut(line, []byte("\t"))
	fields := bytes.Split(rest, []byte("\t"))
	if len(fields) != 4 || !bytes.Equal(sum, checksum(rest)) || peerjson.Validate(fields[3]) != nil {
		return record{}, false
	}
	seq, seqErr := strconv.ParseInt(string(fields[0]), 10, 64)
	wallMs, wallErr := strconv.ParseInt(string(fields[1]), 10, 64)
	return record{seq, wallMs, string(fields[2]), fields[3]}, seqErr == nil && wallErr == nil
}

// found is a record in a text, or else the damaged lines after the last one.
type found struct {
	*record
	// damaged counts the lines since the record before.
	damaged int64
	// end is where the next one starts.
	end int
}

// recordsAfter yields the records of a text that come after a seq.
func recordsAfter(text []byte, seq int64) iter.Seq[found] {
	return func(yield func(found) bool) {
		var next found
		for line := range bytes.Lines(text) {
			next.end += len(line)
			line = bytes.TrimSuffix(line, []byte("\n"))
			if len(line) == 0 {
				continue
			}
			r, whole := parseRecord(line)
			if !whole {
				next.damaged++
				continue
			}
			if r.seq > seq && !yield(found{&r, next.damaged, next.end}) {
				return
			}
			next.damaged, seq = 0, max(seq, r.seq) // The gateway refuses a batch whose numbers do not grow.
		}
		if next.damaged > 0 {
			yield(next)
		}
	}
}
