// Package filetype tells the type of a photo or video, and a photo's size, from a few
// of its bytes. It has no decoders, so that a small node can do without them.
package filetype

import (
	"io"
	"net/http"
	"strings"
)

// Names returns the names that nodes use for a MIME type, or nil if that is not
// accepted. The first is the file extension.
func Names(mimeType string) []string {
	switch mimeType {
	case "image/jpeg":
		return []string{"jpg", "jpeg"}
	case "image/png":
		return []string{"png"}
	case "image/gif":
		return []string{"gif"}
	case "image/webp":
		return []string{"webp"}
	case "video/mp4":
		return []string{"mp4"}
	default:
		return nil
	}
}

// Of returns a file's MIME type.
func Of(file *io.SectionReader) string {
	const sniffSize = 512
	head := readAt(file, 0, sniffSize)
	if len(head) >= 12 && string(head[4:8]) == "ftyp" {
		return containerType(file, head)
	}
	mimeType, _, _ := strings.Cut(http.DetectContentType(head), ";")
	return mimeType
}

// readAt returns as many of the wanted bytes as can be read.
func readAt(file io.ReaderAt, offset int64, size int) []byte {
	data := make([]byte, size)
	n, _ := file.ReadAt(data, offset)
	return data[:n]
}
