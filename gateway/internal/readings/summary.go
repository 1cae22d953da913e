package readings

import (
	"encoding/binary"
	"math"

	"github.com/go-json-experiment/json/jsontext"
)

// Summary sums up readings.
type Summary struct {
	Count int64
	// Numbers are the first MaxFields different ones, in the order in which they came.
	Numbers []Spread
}

// Spread sums up one number of many values.
type Spread struct {
	// Route is the names that lead to the number, each after the byte 0xFF.
	Route          string
	Count          int64
	Min, Mean, Max float64
}

func (s *Summary) addValue(value jsontext.Value) {
	s.Count++
	EachField(value, func(f Field) {
		if !f.Boolean {
			s.addSpread(f.route, Spread{Count: 1, Min: f.Number, Mean: f.Number, Max: f.Number})
		}
	})
}

func (s *Summary) addSpread(route []byte, more Spread) {
	for i := range s.Numbers {
		if known := &s.Numbers[i]; known.Route == string(route) {
			known.merge(more)
			return
		}
	}
	if len(s.Numbers) < MaxFields {
		more.Route = string(route)
		s.Numbers = append(s.Numbers, more)
	}
}

// merge weighs the two means, since a sum of large numbers could overflow.
func (s *Spread) merge(more Spread) {
	s.Count += more.Count
	weight := float64(more.Count) / float64(s.Count)
	s.Min, s.Max = min(s.Min, more.Min), max(s.Max, more.Max)
	s.Mean = min(max(s.Mean*(1-weight)+more.Mean*weight, s.Min), s.Max)
}

// encode returns a block's Summary, which is a stored format: the count, and for each
// number the length of its route, the route, its count, and its minimum, mean and maximum.
// Counts and lengths are unsigned varints, and the rest little-endian IEEE 754 doubles.
func (s *Summary) encode() []byte {
	encoded := binary.AppendUvarint(nil, uint64(s.Count)) //nolint:gosec // It is a count.
	for _, n := range s.Numbers {
		encoded = append(binary.AppendUvarint(encoded, uint64(len(n.Route))), n.Route...)
		encoded = binary.AppendUvarint(encoded, uint64(n.Count)) //nolint:gosec // It is a count.
		for _, figure := range []float64{n.Min, n.Mean, n.Max} {
			encoded = binary.LittleEndian.AppendUint64(encoded, math.Float64bits(figure))
		}
	}
	return encoded
}

// addEncoded adds what encode has returned.
func (s *Summary) addEncoded(encoded []byte) error {
	d := summaryDecoder{rest: encoded}
	s.Count += d.count()
	for len(d.rest) > 0 {
		route := d.take(d.count())
		s.addSpread(route, Spread{Count: d.count(), Min: d.figure(), Mean: d.figure(), Max: d.figure()})
	}
	return d.err
}

// summaryDecoder gives zeros, and has no rest, after its first error.
type summaryDecoder struct {
	rest []byte
	err  error
}

func (d *summaryDecoder) take(size int64) []byte {
	if size < 0 || size > int64(len(d.rest)) {
		d.rest, d.err = nil, errDamaged
		return make([]byte, 8)
	}
	taken := d.rest[:size]
	d.rest = d.rest[size:]
	return taken
}

func (d *summaryDecoder) count() int64 {
	count, size := binary.Uvarint(d.rest)
	if size <= 0 {
		size = -1
	}
	d.take(int64(size))
	return int64(count) //nolint:gosec // A damaged one is refused by take, or is only a wrong count.
}

func (d *summaryDecoder) figure() float64 {
	return math.Float64frombits(binary.LittleEndian.Uint64(d.take(8)))
}
