package media

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/jpeg"
	"iter"
	"slices"
	"sync"
)

// In a JPEG, each marker follows the byte 0xFF.
const (
	markerBaseline     = 0xC0
	markerExtended     = 0xC1
	markerProgressive  = 0xC2
	markerHuffman      = 0xC4
	markerFirstRestart = 0xD0
	markerLastRestart  = 0xD7
	markerStart        = 0xD8
	markerEnd          = 0xD9
	markerScan         = 0xDA
	markerEXIF         = 0xE1
	markerPadding      = 0xFF
)

type jpegSegment struct {
	marker     byte
	start, end int // in the file, with the marker and the length
	content    []byte
}

func (s jpegSegment) isHuffmanFrame() bool {
	return s.marker == markerBaseline || s.marker == markerExtended || s.marker == markerProgressive
}

// jpegSegments yields the segments of a JPEG up to its end marker, or as far as they
// are whole. A thumbnail lies inside a segment, so its markers are passed over.
func jpegSegments(data []byte) iter.Seq[jpegSegment] {
	return func(yield func(jpegSegment) bool) {
		if !bytes.HasPrefix(data, []byte{0xFF, markerStart}) {
			return
		}
		for at := nextMarker(data, 2); at >= 0; {
			marker := data[at+1]
			if marker == markerEnd {
				yield(jpegSegment{marker: marker, start: at, end: at + 2})
				return
			}
			if marker == markerStart || at+4 > len(data) {
				return
			}
			end := at + 2 + int(binary.BigEndian.Uint16(data[at+2:]))
			if end < at+4 || end > len(data) || !yield(jpegSegment{marker, at, end, data[at+4 : end]}) {
				return
			}
			at = nextMarker(data, end)
		}
	}
}

// nextMarker passes coded pixels and stray bytes, and returns where the next segment
// begins, or -1.
func nextMarker(data []byte, from int) int {
	for {
		distance := bytes.IndexByte(data[from:], 0xFF)
		at := from + distance
		if distance < 0 || at+1 == len(data) {
			return -1
		}
		marker := data[at+1]
		isRestart := marker >= markerFirstRestart && marker <= markerLastRestart
		if marker != 0 && marker != markerPadding && !isRestart {
			return at
		}
		from = at + 1
	}
}

func isWholeJPEG(data []byte) bool {
	hasPixels := false
	for segment := range jpegSegments(data) {
		switch segment.marker {
		case markerScan:
			hasPixels = true
		case markerEnd:
			return hasPixels
		}
	}
	return false
}

// withHuffmanTables gives the standard tables to a JPEG that has none, and returns
// other data as it is. Webcams leave them out, as Motion JPEG allows, but many
// decoders need them.
func withHuffmanTables(data []byte) []byte {
	needsTables := false
	for segment := range jpegSegments(data) {
		switch {
		case segment.isHuffmanFrame():
			needsTables = true
		case segment.marker == markerHuffman:
			return data
		case segment.marker == markerScan && needsTables:
			return slices.Concat(data[:segment.start], standardHuffmanTables(), data[segment.start:])
		}
	}
	return data
}

// standardHuffmanTables returns the tables of the JPEG standard's annex K.3, which
// Go's encoder writes into every colour picture.
var standardHuffmanTables = sync.OnceValue(func() (tables []byte) {
	var file bytes.Buffer
	_ = jpeg.Encode(&file, image.NewRGBA(image.Rect(0, 0, 1, 1)), nil) // A Buffer takes every write.
	for segment := range jpegSegments(file.Bytes()) {
		if segment.marker == markerHuffman {
			tables = append(tables, file.Bytes()[segment.start:segment.end]...)
		}
	}
	return tables
})
