package media

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"image"
	"image/draw"
	"image/jpeg"
	"image/png"
	"runtime"
	"slices"
	"strings"
	"testing"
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

func decode(t *testing.T, file File) image.Image {
	t.Helper()
	picture, _, err := image.Decode(bytes.NewReader(file.Data))
	if err != nil {
		t.Fatal(err)
	}
	return picture
}

func whiteCorners(picture image.Image) (names []string) {
	size := picture.Bounds().Size()
	for i, name := range []string{"top left", "top right", "bottom left", "bottom right"} {
		if red, _, _, _ := picture.At(i%2*(size.X-1), i/2*(size.Y-1)).RGBA(); red > 0x8000 {
			names = append(names, name)
		}
	}
	return names
}

func TestScaledPhotosAreUpright(t *testing.T) {
	wide, tall := image.Pt(64, 32), image.Pt(32, 64)
	for orientation, want := range map[byte]struct {
		size   image.Point
		corner string
	}{
		0: {wide, "top left"}, 9: {wide, "top left"},
		1: {wide, "top left"}, 2: {wide, "top right"}, 3: {wide, "bottom right"}, 4: {wide, "bottom left"},
		5: {tall, "top left"}, 6: {tall, "top right"}, 7: {tall, "bottom right"}, 8: {tall, "bottom left"},
	} {
		scaled, err := photo(t, 128, 64, orientation).Fit(t.Context(), 64, 1<<20)
		if err != nil {
			t.Fatal(err)
		}
		picture := decode(t, scaled)
		if size, corners := picture.Bounds().Size(), whiteCorners(picture); size != want.size || !slices.Equal(corners, []string{want.corner}) {
			t.Errorf("orientation %d: got %v %q, want %v", orientation, size, corners, want)
		}
	}
}

func TestTransparencyBecomesWhite(t *testing.T) {
	for _, size := range []image.Point{{200, 100}, {1, 5000}, {65, 1}} {
		var file bytes.Buffer
		if err := png.Encode(&file, image.NewNRGBA(image.Rectangle{Max: size})); err != nil {
			t.Fatal(err)
		}
		scaled, err := File{Data: file.Bytes()}.Fit(t.Context(), 64, 1<<20)
		if err != nil {
			t.Fatal(err)
		}
		if corners := whiteCorners(decode(t, scaled)); len(corners) != 4 {
			t.Errorf("%v: only %q are white", size, corners)
		}
	}
}

func TestScalingTakesLittleMemoryBesideThePictures(t *testing.T) {
	file := photo(t, 4000, 3000, 6) // 18 MB decoded, and 13 MB scaled
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	if _, err := file.Fit(t.Context(), maxScaledSide, 1<<20); err != nil {
		t.Fatal(err)
	}
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 40<<20 {
		t.Errorf("it allocated %d MiB", allocated>>20)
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
