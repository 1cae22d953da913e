package readings

import (
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/peerjson"
)

// Value returns the Summary in the shape of its readings, with {min, mean, max} in
// place of each number and without all else. A number that only some of the readings
// had also has its own count. It is null if they had no number.
func (s *Summary) Value() jsontext.Value {
	if len(s.Numbers) == 0 {
		return jsontext.Value("null")
	}
	var root shape
	for i, spread := range s.Numbers {
		at := &root
		for _, name := range strings.Split(spread.Route, routeMark)[1:] {
			at = at.member(name)
		}
		at.spread = &s.Numbers[i]
	}
	return root.appendJSON(nil, s.Count)
}

// shape is one place in a value. It has both a spread and members if a device has
// changed from a number to an object there.
type shape struct {
	name    string
	spread  *Spread
	members []*shape
}

func (s *shape) member(name string) *shape {
	if i := slices.IndexFunc(s.members, func(member *shape) bool { return member.name == name }); i >= 0 {
		return s.members[i]
	}
	added := &shape{name: name}
	s.members = append(s.members, added)
	return added
}

func (s *shape) appendJSON(text []byte, readings int64) []byte {
	text = append(text, '{')
	if s.spread != nil {
		text = appendFigure(text, "min", s.spread.Min)
		text = appendFigure(text, "mean", s.spread.roundedMean())
		text = appendFigure(text, "max", s.spread.Max)
		if s.spread.Count != readings {
			text = appendFigure(text, "count", float64(s.spread.Count))
		}
	}
	for _, member := range s.members {
		if s.spread == nil || !slices.Contains([]string{"min", "mean", "max", "count"}, member.name) {
			text = append(peerjson.AppendQuoted(text, []byte(member.name)), ':')
			text = append(member.appendJSON(text, readings), ',')
		}
	}
	text[len(text)-1] = '}' // In place of the last comma.
	return text
}

func appendFigure(text []byte, name string, figure float64) []byte {
	text = append(strconv.AppendQuote(text, name), ':')
	return append(append(text, peerjson.MustMarshal(figure)...), ',')
}

// roundedMean is without the last digits, which are only the error of adding up.
func (s *Spread) roundedMean() float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(s.Mean, 'g', 13, 64), 64)
	return min(max(rounded, s.Min), s.Max)
}
