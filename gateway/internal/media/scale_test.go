package media

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"image"
	"image/draw"
	"image/jpeg"
	"slices"
	"strings"
	"testing"

	"github.com/disintegration/imaging"
)

// photo returns a black JPEG whose top left quarter is white.
func photo(t *testing.T, width, height int, orientation byte) File {
	picture := image.NewRGBA(image.Rect(0, 0, width, height))
	draw.Draw(picture, image.Rect(0, 0, width/2, height/2), image.White, image.Point{}, draw.Src)
	var plain bytes.Buffer
	if err := jpeg.Encode(&plain, picture, nil); err != nil {
		t.Fatal(err)
	}
	exif := []byte("\xFF\xE1\x00\x1EExif\x00\x00MM\x00\x2A\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00")
	return File{Data: slices.Concat(plain.Bytes()[:2], exif, []byte{orientation, 0, 0}, plain.Bytes()[2:])}
}

// claiming returns a small JPEG whose header claims another kind and size.
func claiming(t *testing.T, marker byte, width, height uint16) File {
	file := photo(t, 8, 8, 1)
	frame := file.Data[bytes.Index(file.Data, []byte{0xFF, 0xC0}):]
	frame[1] = marker
	binary.BigEndian.PutUint16(frame[5:], height)
	binary.BigEndian.PutUint16(frame[7:], width)
	return file
}

func TestScaledPhotosAreUpright(t *testing.T) {
	look := func(file File) (wide bool, whiteCorners [4]bool) {
		picture, err := imaging.Decode(bytes.NewReader(file.Data), imaging.AutoOrientation(true))
		if err != nil {
			t.Fatal(err)
		}
		size := picture.Bounds().Size()
		for i := range whiteCorners {
			red, _, _, _ := picture.At(i%2*(size.X-1), i/2*(size.Y-1)).RGBA()
			whiteCorners[i] = red > 0x8000
		}
		return size.X > size.Y, whiteCorners
	}
	for orientation := range byte(10) {
		original := photo(t, 128, 64, orientation)
		scaled, err := original.Fit(t.Context(), 64, 1<<20)
		if err != nil {
			t.Fatal(err)
		}
		wide, corners := look(scaled)
		if wantWide, want := look(original); wide != wantWide || corners != want {
			t.Errorf("orientation %d: got %v %v, want %v %v", orientation, wide, corners, wantWide, want)
		}
		for end := range original.Data {
			readJPEGHeader(original.Data[:end])
		}
	}
}

func TestOneLargePictureIsScaledAtATime(t *testing.T) {
	largePlace <- struct{}{}
	defer func() { <-largePlace }()
	if _, err := photo(t, 128, 64, 1).Fit(t.Context(), 64, 1<<20); err != nil {
		t.Errorf("a small picture: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := claiming(t, 0xC0, 8160, 6144).Fit(ctx, 64, 1<<20); !errors.Is(err, context.Canceled) {
		t.Errorf("a second large picture did not wait: %v", err)
	}
}

func TestAPictureThatTakesTooMuchMemoryIsRefused(t *testing.T) {
	for _, file := range []File{claiming(t, 0xC0, 20000, 20000), claiming(t, 0xC2, 8160, 6144)} {
		if _, err := file.Fit(t.Context(), 64, 1<<20); err == nil || !strings.Contains(err.Error(), "too many to scale down") {
			t.Errorf("got %v", err)
		}
	}
}
