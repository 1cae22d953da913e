package media

import (
	_ "image/gif" // Each accepted image format can be decoded.
	_ "image/png"

	_ "golang.org/x/image/webp" // The standard library has none for WebP.

	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/media/filetype"
)

// isWhole has a check for each accepted MIME type. It follows a file's structure to its
// end, and decodes no pixels. Anything may come after that end, as cameras pad their files.
var isWhole = map[string]func(data []byte) bool{
	"image/jpeg": isWholeJPEG,
	"image/png":  isWholePNG,
	"image/gif":  isWholeGIF,
	"image/webp": isWholeWebP,
	"video/mp4":  func(data []byte) bool { return filetype.IsWholeMP4(sectionOf(data)) },
}

var acceptedFormats = map[commands.Result]string{
	commands.Image: "a JPEG, PNG, GIF or WebP image",
	commands.Video: "an MP4 video",
}
