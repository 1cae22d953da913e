package readings

import (
	"bytes"
	"math"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/peerjson"
)

// These bound the fields that count in one value.
const (
	MaxFields = 64
	maxDepth  = 3
	maxPath   = 128
)

// Field is a number or a boolean within a value.
type Field struct {
	// Path is the names that lead to it, joined by dots. It is empty for a value that is
	// itself the number, and is valid only during the call that gets it.
	Path []byte
	// route is Path with routeMark before each name in place of the dots, which a name
	// such as "pm2.5" may have too.
	route  []byte
	Number float64
	// Boolean says that Number is 1 for true, or 0 for false.
	Boolean bool
}

// routeMark is a byte that UTF-8 never has.
const routeMark = "\xff"

// fieldWalk goes through one value.
type fieldWalk struct {
	decoder jsontext.Decoder
	source  bytes.Buffer
	path    []byte
	route   []byte
	found   int
}

var fieldWalks = sync.Pool{New: func() any { return new(fieldWalk) }}

// EachField calls each for the first MaxFields numbers and booleans of a value. It
// looks into three levels of objects, and into no list.
func EachField(value jsontext.Value, each func(Field)) {
	w := fieldWalks.Get().(*fieldWalk)
	defer fieldWalks.Put(w)
	w.source, w.found = *bytes.NewBuffer(value), 0
	w.path, w.route = w.path[:0], w.route[:0]
	w.decoder.Reset(&w.source, peerjson.Lenient)
	_ = w.walk(0, each) // What is not JSON has no more fields.
}

func (w *fieldWalk) walk(depth int, each func(Field)) error {
	if w.decoder.PeekKind() == '{' && depth < maxDepth {
		return w.walkObject(depth, each)
	}
	text, err := w.decoder.ReadValue()
	if err != nil || len(w.path) > maxPath {
		return err
	}
	field := Field{Path: w.path, route: w.route}
	switch text.Kind() {
	case 't':
		field.Number, field.Boolean = 1, true
	case 'f':
		field.Boolean = true
	case '0':
		field.Number, _ = strconv.ParseFloat(string(text), 64) // One that is too large is infinite.
	default:
		return nil
	}
	if !math.IsInf(field.Number, 0) {
		w.found++
		each(field)
	}
	return nil
}

func (w *fieldWalk) walkObject(depth int, each func(Field)) error {
	if _, err := w.decoder.ReadToken(); err != nil {
		return err
	}
	parent, parentRoute := len(w.path), len(w.route)
	for w.decoder.PeekKind() != '}' {
		name, err := w.decoder.ReadValue()
		if err != nil || w.found >= MaxFields {
			return err
		}
		w.path = w.path[:parent]
		if depth > 0 {
			w.path = append(w.path, '.')
		}
		content := peerjson.Content(name)
		w.path = append(w.path, content...)
		w.route = append(append(w.route[:parentRoute], routeMark...), content...)
		if err := w.walk(depth+1, each); err != nil {
			return err
		}
	}
	_, err := w.decoder.ReadToken()
	return err
}
