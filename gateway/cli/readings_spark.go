package cli

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/readings"
)

const maxSparklines, sparklineWidth = 16, 48

// sparklines draws the first numbers of a history, in constant memory.
type sparklines []*sparkline

type sparkline struct {
	title    string
	min, max float64
	// bars are the means of perBar numbers each, but the last has only inLast so far.
	bars           []float64
	perBar, inLast int
}

func (s *sparklines) add(reading api.Reading) {
	if reading.Count == 0 {
		readings.EachField(reading.Value, func(f readings.Field) { s.addTo(reading, string(f.Path), f.Number, f.Number, f.Number) })
		return
	}
	eachSpread(reading.Value, func(field string, figures spread) {
		if figures != nil {
			s.addTo(reading, field, figures["min"], figures["mean"], figures["max"])
		}
	})
}

func (s *sparklines) addTo(reading api.Reading, field string, low, mean, high float64) {
	title := strings.TrimSpace(reading.Node + " " + reading.Name + " " + field)
	i := slices.IndexFunc(*s, func(line *sparkline) bool { return line.title == title })
	if i < 0 && len(*s) == maxSparklines {
		return
	}
	if i < 0 {
		i = len(*s)
		*s = append(*s, &sparkline{title: title, min: low, max: high, perBar: 1, inLast: 1})
	}
	line := (*s)[i]
	line.min, line.max = min(line.min, low), max(line.max, high)
	line.add(mean)
}

func (l *sparkline) add(number float64) {
	if l.inLast < l.perBar {
		l.inLast++
		last, weight := &l.bars[len(l.bars)-1], 1/float64(l.inLast)
		*last = *last*(1-weight) + number*weight
		return
	}
	if len(l.bars) == sparklineWidth {
		for i := range sparklineWidth / 2 {
			l.bars[i] = l.bars[2*i]/2 + l.bars[2*i+1]/2
		}
		l.bars, l.perBar = l.bars[:sparklineWidth/2], 2*l.perBar
	}
	l.bars, l.inLast = append(l.bars, number), 1
}

func (s sparklines) rows() (rows [][]string) {
	for _, line := range s {
		if len(line.bars) > 1 {
			rows = append(rows, []string{line.title, line.draw(), fmt.Sprintf("%s to %s", figure(line.min, terminalDigits), figure(line.max, terminalDigits))})
		}
	}
	return rows
}

func (l *sparkline) draw() string {
	heights := []rune("▁▂▃▄▅▆▇█")
	low, high := slices.Min(l.bars)/2, slices.Max(l.bars)/2 // Halves cannot overflow.
	var drawn strings.Builder
	for _, bar := range l.bars {
		level := 0.5
		if l.max > l.min && high > low && !math.IsInf(high-low, 0) {
			level = (bar/2 - low) / (high - low)
		}
		drawn.WriteRune(heights[int(math.Round(level*float64(len(heights)-1)))])
	}
	return drawn.String()
}
