package filetype_test

import (
	"bytes"
	"image"
	"image/gif"
	"image/png"
	"io"
	"slices"
	"testing"

	_ "golang.org/x/image/webp"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/media/filetype"
)

func sizeOf(data []byte) image.Point {
	return image.Pt(filetype.ImageSize(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))))
}

func TestImageSizeAgreesWithTheDecoders(t *testing.T) {
	picture := image.NewGray(image.Rect(0, 0, 300, 258))
	var asPNG, asGIF bytes.Buffer
	Check(t, png.Encode(&asPNG, picture))
	Check(t, gif.Encode(&asGIF, picture, nil))
	photo := Photo(300, 258)
	const riff = "RIFF\x40\x00\x00\x00WEBP"
	for name, data := range map[string][]byte{
		"PNG":    asPNG.Bytes(),
		"GIF":    asGIF.Bytes(),
		"JPEG":   photo,
		"webcam": WebcamPhoto(300, 258),
		"JPEG with a thumbnail and padding": slices.Concat(photo[:2],
			[]byte("\xff\xe1\x00\x0b\xff\xc0\x00\x11\x08\x00\x01\x00\x01\x00\xff\xff"), photo[2:]),
		"lossy WebP":    []byte(riff + "VP8 \x0a\x00\x00\x00\x00\x00\x00\x9d\x01\x2a\x2c\x41\x02\x41"),
		"lossless WebP": []byte(riff + "VP8L\x0a\x00\x00\x00\x2f\x2b\x41\x40\x10\x00\x00\x00\x00\x00"),
		"extended WebP": []byte(riff + "VP8X\x0a\x00\x00\x00\x10\x00\x00\x00\x2b\x01\x00\x01\x01\x00"),
	} {
		t.Run(name, func(t *testing.T) {
			decoded, _, err := image.DecodeConfig(bytes.NewReader(data))
			Check(t, err)
			want := image.Pt(decoded.Width, decoded.Height)
			Equal(t, "the decoder's size", want, picture.Rect.Max)
			Equal(t, "the size", sizeOf(data), want)
			for length := range min(len(data), 1000) {
				if size := sizeOf(data[:length]); size != want && size != (image.Point{}) {
					t.Errorf("its first %d bytes have the size %v", length, size)
				}
			}
		})
	}
	Equal(t, "the size of text", sizeOf([]byte("this is not an image, however long it is")), image.Point{})
}
