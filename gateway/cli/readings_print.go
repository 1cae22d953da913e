package cli

import (
	"bufio"
	"encoding/csv"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/cmdline"
)

// readingPrinter prints readings a page at a time, and keeps none.
type readingPrinter interface {
	page(readings []api.Reading, first bool) error
	end() error
}

func (c *cli) readingPrinter(params api.ReadingHistoryParams, asCSV bool) readingPrinter {
	switch {
	case c.JSON:
		return &jsonReadings{out: bufio.NewWriter(c.Stdout)}
	case asCSV:
		return csvReadings{out: csv.NewWriter(c.Stdout), summed: params.EveryMs > 0}
	default:
		return &tableReadings{output: &c.output, history: isHistory(params), summed: params.EveryMs > 0}
	}
}

// jsonReadings prints one array, with a reading on each line.
type jsonReadings struct {
	out   *bufio.Writer
	begun bool
}

func (p *jsonReadings) page(readings []api.Reading, _ bool) error {
	for _, reading := range readings {
		text, err := json.Marshal(reading, peerjson.Lenient)
		if err != nil {
			return err
		}
		separator := "[\n"
		if p.begun {
			separator = ",\n"
		}
		p.begun = true
		_, _ = p.out.Write(cmdline.AppendSafeJSON([]byte(separator), text)) // Flush has the error too.
	}
	return p.out.Flush()
}

func (p *jsonReadings) end() error {
	last := "[]\n"
	if p.begun {
		last = "\n]\n"
	}
	_, _ = io.WriteString(p.out, last)
	return p.out.Flush()
}

// exactTime is RFC 3339 with milliseconds.
const exactTime = "2006-01-02T15:04:05.000Z07:00"

// csvReadings has a row for each field, so that its columns are known before the readings are.
type csvReadings struct {
	out    *csv.Writer
	summed bool
}

func (p csvReadings) page(readings []api.Reading, first bool) error {
	if first && p.summed {
		_ = p.out.Write([]string{"time", "node", "name", "field", "count", "min", "mean", "max"}) // Error has it too.
	} else if first {
		_ = p.out.Write([]string{"time", "node", "name", "field", "value"})
	}
	for _, reading := range readings {
		start := []string{time.UnixMilli(reading.AtMs).Format(exactTime), textCell(reading.Node), textCell(reading.Name)}
		write := func(field string, cells ...string) {
			_ = p.out.Write(slices.Concat(start, []string{textCell(field)}, cells))
		}
		if p.summed {
			eachSpread(reading.Value, func(field string, s spread) { write(field, s.cells(reading.Count, -1)...) })
		} else {
			eachLeaf("", reading.Value, func(field string, value jsontext.Value) { write(field, valueCell(value)) })
		}
	}
	p.out.Flush()
	return p.out.Error()
}

func (csvReadings) end() error { return nil }

func valueCell(value jsontext.Value) string {
	switch value.Kind() {
	case 'n':
		return ""
	case '0':
		return string(value)
	case '"':
		return textCell(string(peerjson.Unquote(value)))
	default:
		return textCell(string(value))
	}
}

// formulaStart matches where a spreadsheet would begin a formula: at the start of a cell,
// or after a semicolon, at which many of them split a row.
var formulaStart = regexp.MustCompile(`(^|;)([\s\pZ"]*[-=+@＝＋－＠])`)

// textCell returns text that a spreadsheet and a terminal both show as text.
func textCell(text string) string {
	text = safe(text)
	if first, _ := utf8.DecodeRuneInString(text); unicode.IsLetter(first) && !strings.Contains(text, ";") {
		return text // Nearly every name is so, and the expression would take most of an export's time.
	}
	return formulaStart.ReplaceAllString(text, "$1'$2")
}

// tableReadings ends a history on a terminal with sparklines.
type tableReadings struct {
	*output
	history, summed bool
	sparklines      sparklines
}

func (p *tableReadings) page(readings []api.Reading, first bool) error {
	var rows [][]string
	for _, reading := range readings {
		rows = append(rows, p.rowsOf(reading)...)
		if p.Terminal && p.history {
			p.sparklines.add(reading)
		}
	}
	var header []string
	switch {
	case !first || rows == nil:
	case p.summed:
		header = []string{"TIME", "NODE", "NAME", "FIELD", "COUNT", "MIN", "MEAN", "MAX"}
	case p.history:
		header = []string{"TIME", "NODE", "NAME", "VALUE"}
	default:
		header = []string{"NODE", "NAME", "REPORTED", "VALUE"}
	}
	p.table(header, rows)
	return nil
}

func (p *tableReadings) rowsOf(reading api.Reading) (rows [][]string) {
	at, value, digits := time.UnixMilli(reading.AtMs).Format(exactTime), string(reading.Value), -1
	if p.Terminal {
		at, value, digits = time.UnixMilli(reading.AtMs).Format(time.DateTime), shorten(value, 200), terminalDigits
	}
	switch {
	case p.summed:
		eachSpread(reading.Value, func(field string, s spread) {
			rows = append(rows, append([]string{at, reading.Node, reading.Name, field}, s.cells(reading.Count, digits)...))
		})
		return rows
	case p.history:
		return [][]string{{at, reading.Node, reading.Name, value}}
	default:
		return [][]string{{reading.Node, reading.Name, p.when(reading.AtMs), value}}
	}
}

func (p *tableReadings) end() error {
	if rows := p.sparklines.rows(); rows != nil {
		fmt.Fprintln(p.Stdout)
		p.table(nil, rows)
	}
	return nil
}

// terminalDigits is how many significant digits a person gets.
const terminalDigits = 6

// figure has that many significant digits, or with -1 all. It keeps all before the point.
func figure(number float64, digits int) string {
	if digits > 0 && math.Abs(number) >= math.Pow10(digits) {
		number = math.Round(number)
	} else {
		number, _ = strconv.ParseFloat(strconv.FormatFloat(number, 'g', digits, 64), 64)
	}
	return string(peerjson.MustMarshal(number))
}
