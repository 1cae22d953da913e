package media

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/color"
	"image/jpeg"
	"runtime"

	"golang.org/x/image/draw"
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
	m.Data = withHuffmanTables(m.Data)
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
	orientation := readJPEGHeader(data).orientation
	for ; side > 0; side = side * 3 / 4 {
		picture = shrink(picture, side, orientation)
		orientation = upright
		var scaled bytes.Buffer
		if err := jpeg.Encode(&scaled, picture, &jpeg.Options{Quality: 80}); err != nil {
			return nil, err
		}
		if scaled.Len() <= maxBytes {
			return scaled.Bytes(), nil
		}
	}
	return nil, fmt.Errorf("no JPEG is as small as %d bytes", maxBytes)
}

// shrink returns the picture upright, with no side longer than maxSide. What is
// transparent becomes white, since a JPEG has no transparency.
func shrink(picture image.Image, maxSide int, orientation uint16) image.Image {
	size := picture.Bounds().Size()
	if longest := max(size.X, size.Y); longest > maxSide {
		size = image.Pt(max(1, size.X*maxSide/longest), max(1, size.Y*maxSide/longest))
	}
	matrix, size := turnUpright(picture.Bounds(), size, orientation)
	small := image.NewRGBA(image.Rectangle{Max: size})
	draw.Draw(small, small.Bounds(), image.White, image.Point{}, draw.Src)
	// Transform needs no memory beside the two pictures. Scale would take 32 bytes
	// for each pixel of the new width by the old height: 400 MB for a phone's photo.
	average := draw.Kernel{Support: 0.5, At: func(float64) float64 { return 1 }}
	average.Transform(small, matrix, picture, picture.Bounds(), draw.Over, nil)
	return small
}
