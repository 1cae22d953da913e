package media

import (
	_ "image/gif" // Each accepted image format can be decoded.
	_ "image/png"
	"io"
	"net/http"
	"strings"

	_ "golang.org/x/image/webp" // The standard library has none for WebP.

	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
)

type format struct {
	// names are those that nodes use. The first is the file extension.
	names []string
	// isWhole follows a file's structure to its end, and decodes no pixels.
	// Anything may come after that end, as cameras pad their files.
	isWhole func(data []byte) bool
}

// formats lists the media that are accepted, by MIME type.
var formats = map[string]format{
	"image/jpeg": {[]string{"jpg", "jpeg"}, isWholeJPEG},
	"image/png":  {[]string{"png"}, isWholePNG},
	"image/gif":  {[]string{"gif"}, isWholeGIF},
	"image/webp": {[]string{"webp"}, isWholeWebP},
	"video/mp4":  {[]string{"mp4"}, isWholeMP4},
}

var acceptedFormats = map[commands.Result]string{
	commands.Image: "a JPEG, PNG, GIF or WebP image",
	commands.Video: "an MP4 video",
}

// FormatOf returns the name that nodes use for a file's format, if that is one that
// is accepted. It reads little of the file.
func FormatOf(file *io.SectionReader) (string, bool) {
	format, ok := formats[mimeTypeOf(file)]
	if !ok {
		return "", false
	}
	return format.names[0], true
}

func mimeTypeOf(file *io.SectionReader) string {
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
