package readings

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// MaxBlockSpan lets a search by First find every block that reaches into a span. It
	// is part of the stored format.
	MaxBlockSpan = 24 * 60 * 60 * 1000
	// A block's data and summary together fit one page of the database.
	maxBlockData = 3500
	maxSummary   = 450
)

var errDamaged = errors.New("stored readings are damaged: restore a backup, or erase this node's readings")

// Point is a reading's time and value.
type Point struct {
	At    int64
	Value jsontext.Value
}

// eachPoint decodes a block's Data, which is a stored format. For each reading in the
// order of arrival it has two varints and then the value: the time less that of the
// one before (signed), and the length of the value (unsigned).
func eachPoint(data []byte, each func(Point)) error {
	for at := int64(0); len(data) > 0; {
		step, n := binary.Varint(data)
		if n <= 0 {
			return errDamaged
		}
		size, m := binary.Uvarint(data[n:])
		if m <= 0 || size > uint64(len(data)-n-m) { //nolint:gosec // It is a length.
			return errDamaged
		}
		data = data[n+m:]
		at += step
		each(Point{At: at, Value: data[:size:size]})
		data = data[size:]
	}
	return nil
}

// blockOf returns data as a Block with no summary.
func blockOf(data []byte) (Block, error) {
	b := Block{First: math.MaxInt64, Last: math.MinInt64, Data: data}
	err := eachPoint(data, func(p Point) { b.First, b.Last = min(b.First, p.At), max(b.Last, p.At) })
	return b, err
}

// openBlock is a block that still takes readings.
type openBlock struct {
	Block
	previous int64
}

func reopen(data []byte) (openBlock, error) {
	var b openBlock
	err := eachPoint(data, b.add)
	return b, err
}

// takes reports whether a point belongs in this block rather than the next.
func (b *openBlock) takes(p Point) bool {
	const varints = 12
	fits := len(b.Data)+len(p.Value)+varints <= maxBlockData
	return len(b.Data) == 0 || fits && max(b.Last, p.At)-min(b.First, p.At) <= MaxBlockSpan
}

func (b *openBlock) add(p Point) {
	if len(b.Data) == 0 {
		b.First, b.Last = p.At, p.At
	}
	b.First, b.Last = min(b.First, p.At), max(b.Last, p.At)
	b.Data = binary.AppendVarint(b.Data, p.At-b.previous)
	b.Data = binary.AppendUvarint(b.Data, uint64(len(p.Value)))
	b.Data = append(b.Data, p.Value...)
	b.previous = p.At
}

// seal returns the finished block, and starts a new one.
func (b *openBlock) seal() Block {
	var sum Summary
	_ = eachPoint(b.Data, func(p Point) { sum.addValue(p.Value) }) // It was encoded here.
	sealed := b.Block
	if encoded := sum.encode(); len(encoded) <= maxSummary {
		sealed.Summary = encoded
	}
	*b = openBlock{}
	return sealed
}
