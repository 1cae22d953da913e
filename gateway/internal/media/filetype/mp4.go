package filetype

import (
	"encoding/binary"
	"io"
	"iter"
	"slices"
)

// maxBoxes bounds the reads that one list of boxes costs. A fragmented video of a
// day has fewer.
const maxBoxes = 1 << 18

// otherBrands mark files that share MP4's container and are not videos.
var otherBrands = map[string]string{
	"avif": "image/avif", "avis": "image/avif",
	"heic": "image/heic", "heix": "image/heic", "heim": "image/heic", "heis": "image/heic",
	"hevc": "image/heic", "hevx": "image/heic",
	"mif1": "image/heif", "mif2": "image/heif", "msf1": "image/heif",
	"crx ": "image/x-canon-cr3",
	"M4A ": "audio/mp4", "M4B ": "audio/mp4", "M4P ": "audio/mp4", "F4A ": "audio/mp4", "F4B ": "audio/mp4",
}

// containerType returns the MIME type of a file whose head begins with the box ftyp.
// Phones use many brands for video, and some of those for sound too, so the tracks
// decide where the brand does not.
func containerType(file *io.SectionReader, head []byte) string {
	if mimeType, ok := otherBrands[string(head[8:12])]; ok {
		return mimeType
	}
	switch kinds := trackKinds(file); {
	case len(kinds) == 0, slices.Contains(kinds, "vide"):
		return "video/mp4"
	case slices.Contains(kinds, "soun"):
		return "audio/mp4"
	default:
		return "application/mp4"
	}
}

func trackKinds(file *io.SectionReader) (kinds []string) {
	const kindOffset, kindSize = 8, 4
	movie := findBox(file, "moov")
	for b := range boxes(movie) {
		if b.name == "trak" {
			handler := findBox(findBox(b.content, "mdia"), "hdlr")
			kinds = append(kinds, string(readAt(handler, kindOffset, kindSize)))
		}
	}
	return kinds
}

// IsWholeMP4 wants both the index and the samples, which come in either order.
func IsWholeMP4(file *io.SectionReader) bool {
	var hasIndex, hasSamples, awaitsSamples bool
	for b := range boxes(file) {
		switch b.name {
		case "moov":
			hasIndex = true
		case "moof":
			awaitsSamples = true
		case "mdat":
			hasSamples, awaitsSamples = true, false
		default:
			continue // It may be padding, and no box at all.
		}
		if b.isCut {
			return false
		}
	}
	return hasIndex && hasSamples && !awaitsSamples
}

type box struct {
	name    string
	content *io.SectionReader
	isCut   bool
}

// boxes yields the boxes that follow each other in parent.
func boxes(parent *io.SectionReader) iter.Seq[box] {
	return func(yield func(box) bool) {
		const shortHeader, longHeader = 8, 16
		const sizeIsRest, sizeIsLong = 0, 1
		at := int64(0)
		for range maxBoxes {
			header := readAt(parent, at, longHeader)
			if len(header) < shortHeader {
				return
			}
			left := parent.Size() - at
			size, headerSize := int64(binary.BigEndian.Uint32(header)), int64(shortHeader)
			switch {
			case size == sizeIsRest:
				size = left
			case size == sizeIsLong && len(header) == longHeader:
				size = int64(binary.BigEndian.Uint64(header[shortHeader:])) //nolint:gosec // A negative size counts as cut.
				headerSize = longHeader
			}
			isCut := size < headerSize || size > left
			if isCut {
				size = headerSize
			}
			content := io.NewSectionReader(parent, at+headerSize, size-headerSize)
			if !yield(box{string(header[4:8]), content, isCut}) || isCut {
				return
			}
			at += size
		}
	}
}

// findBox returns the content of the first box of that name, which is empty if there is none.
func findBox(parent *io.SectionReader, name string) *io.SectionReader {
	for b := range boxes(parent) {
		if b.name == name {
			return b.content
		}
	}
	return io.NewSectionReader(parent, 0, 0)
}
