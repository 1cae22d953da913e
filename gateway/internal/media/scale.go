package media

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/color"
	"runtime"

	"github.com/disintegration/imaging"
	_ "golang.org/x/image/webp" // Imaging brings the other formats.
)

const (
	// maxDecoded is the most memory for a decoded picture. A phone's photo of
	// 50 megapixels takes 75 MB.
	maxDecoded   = 192 << 20
	largeDecoded = 8 << 20
	// The scaler's own memory grows with these two.
	maxSourceSide = 1<<16 - 1
	maxScaledSide = 2048
)

// The places in which the process scales pictures. Small ones have their own,
// so that they do not wait for a large one.
var (
	largePlace  = make(chan struct{}, 1)
	smallPlaces = make(chan struct{}, 2)
)

// Fit returns an image that is within both limits: itself, or a smaller
// JPEG. It waits while others are being scaled, until ctx ends.
func (m File) Fit(ctx context.Context, maxSide, maxBytes int) (File, error) {
	size, format, err := image.DecodeConfig(bytes.NewReader(m.Data))
	side := max(size.Width, size.Height)
	if len(m.Data) <= maxBytes && (err != nil || side <= maxSide) {
		return m, nil // Others may read what we cannot.
	}
	if err != nil {
		return m, fmt.Errorf("the image cannot be scaled down: %w", err)
	}
	memory := float64(size.Width) * float64(size.Height) * bytesPerPixel(m.Data, format, size.ColorModel)
	if memory > maxDecoded || side > maxSourceSide {
		return m, fmt.Errorf("the image has %d by %d pixels, too many to scale down", size.Width, size.Height)
	}
	places := smallPlaces
	if memory > largeDecoded {
		places = largePlace
	}
	select {
	case places <- struct{}{}:
		defer func() { <-places }()
	case <-ctx.Done():
		return m, context.Cause(ctx)
	}
	if places == largePlace {
		defer runtime.GC() // The next picture then takes this one's memory, and not more beside it.
	}
	scaled, err := scale(m.Data, min(maxSide, maxScaledSide), maxBytes)
	if err != nil {
		return m, fmt.Errorf("the image cannot be scaled down: %w", err)
	}
	m, _ = Sniff(scaled)
	return m, nil
}

// bytesPerPixel estimates what a decoder allocates.
func bytesPerPixel(data []byte, format string, model color.Model) float64 {
	const pngInterlaceFlag = 28
	size := 4.0
	switch {
	case format == "jpeg":
		return readJPEGHeader(data).bytesPerPixel
	case format == "webp":
		return 8 // The lossless decoder may hold the picture twice.
	case model == color.RGBA64Model || model == color.NRGBA64Model || model == color.Gray16Model:
		size = 8
	}
	if format == "png" && data[pngInterlaceFlag] != 0 {
		size *= 2
	}
	return size
}

func scale(data []byte, side, maxBytes int) ([]byte, error) {
	picture, _, err := image.Decode(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	// Turning copies the picture, so it comes after scaling.
	picture = upright(imaging.Fit(picture, side, side, imaging.Box), readJPEGHeader(data).orientation)
	for ; side > 0; side = side * 3 / 4 {
		var scaled bytes.Buffer
		picture = imaging.Fit(picture, side, side, imaging.Box)
		if err := imaging.Encode(&scaled, picture, imaging.JPEG, imaging.JPEGQuality(80)); err != nil {
			return nil, err
		}
		if scaled.Len() <= maxBytes {
			return scaled.Bytes(), nil
		}
	}
	return nil, fmt.Errorf("no JPEG is as small as %d bytes", maxBytes)
}

// upright applies an EXIF orientation.
func upright(picture image.Image, orientation uint16) image.Image {
	turns := map[uint16]func(image.Image) *image.NRGBA{
		2: imaging.FlipH, 3: imaging.Rotate180, 4: imaging.FlipV,
		5: imaging.Transpose, 6: imaging.Rotate270, 7: imaging.Transverse, 8: imaging.Rotate90,
	}
	if turn := turns[orientation]; turn != nil {
		return turn(picture)
	}
	return picture
}
