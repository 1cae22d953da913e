package commands

import "regexp/syntax"

// The library cannot be stopped, and a small schema can make its work grow
// exponentially. So the work is counted first. The unit is about a byte of memory
// or a nanosecond.
const (
	fullBudget  = 16 << 20
	valueWeight = 32
	// stepCost is what one subschema costs for each unit of weight. Its depth is
	// added, since each level copies an error, which holds the value.
	stepCost = 16
	// matchCost is what one instruction of a pattern costs for each byte.
	matchCost = 4
)

// budget is the work that one check may still cause.
type budget struct{ left int64 }

func newBudget() *budget { return &budget{fullBudget} }

// covers takes the most that judging a value could cost, and reports whether
// there was as much.
func (b *budget) covers(p *part, value any, depth int) bool {
	weight := int64(weigh(value))
	b.left -= (weight+int64(p.weight)+valueWeight)*int64(stepCost+depth) + weight*int64(p.patternSize)*matchCost
	if b.left < 0 || !b.coversAll(p.inPlace, value, depth+1) {
		return false
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			if !b.coversAll(p.toMembers, item, depth+1) {
				return false
			}
		}
	case map[string]any:
		for name, member := range value {
			if property := p.properties[name]; property != nil && !b.covers(property, member, depth+1) {
				return false
			}
			if !b.coversAll(p.toMembers, member, depth+1) || p.PropertyNames != nil && !b.coversAll(p.toMembers, name, depth+1) {
				return false
			}
		}
	}
	return true
}

func (b *budget) coversAll(parts []*part, value any, depth int) bool {
	for _, p := range parts {
		if !b.covers(p, value, depth) {
			return false
		}
	}
	return true
}

func weigh(value any) int {
	weight := valueWeight
	switch value := value.(type) {
	case string:
		weight += len(value)
	case []any:
		for _, item := range value {
			weight += weigh(item)
		}
	case map[string]any:
		for name, member := range value {
			weight += valueWeight + len(name) + weigh(member)
		}
	}
	return weight
}

// patternSize returns about how many instructions a pattern takes, without making them.
func patternSize(pattern string) (int, error) {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return 0, err
	}
	return expandedSize(parsed), nil
}

func expandedSize(expression *syntax.Regexp) int {
	size := 1 + len(expression.Rune)
	for _, sub := range expression.Sub {
		size += expandedSize(sub)
	}
	return min(size*max(1, expression.Min, expression.Max), maxPatternSize+1)
}
