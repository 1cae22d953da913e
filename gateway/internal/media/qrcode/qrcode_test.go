package qrcode

import (
	"image"
	"image/color"
	"image/draw"
	"strings"
	"testing"

	qr "github.com/piglig/go-qr"
)

// screenshot paints lines as a terminal of that background does.
func screenshot(t *testing.T, lines string, background color.Color) image.Image {
	const cell = 6
	screen := image.NewRGBA(image.Rect(0, 0, 90*cell, 90*cell))
	draw.Draw(screen, screen.Bounds(), image.NewUniform(background), image.Point{}, draw.Src)
	for row, line := range strings.Split(strings.TrimSuffix(lines, "\n"), "\n") {
		line, coloured := strings.CutPrefix(strings.TrimSuffix(line, "\x1b[0m"), blackOnWhite)
		if !coloured {
			t.Fatalf("line %d takes the terminal's own colours", row)
		}
		for column, character := range []rune(line) {
			for half, darkOnes := range []string{"█▀", "█▄"} {
				ink := image.White
				if strings.ContainsRune(darkOnes, character) {
					ink = image.Black
				}
				module := image.Rect(0, 0, cell, cell).Add(image.Pt(column+2, 2*row+half+2).Mul(cell))
				draw.Draw(screen, module, ink, image.Point{}, draw.Src)
			}
		}
	}
	return screen
}

func TestTheLongestSetupCodeScansOnDarkAndLightTerminals(t *testing.T) {
	text := strings.Repeat("eyJ1cmwiOiJ3c3M6Ly8x_-", 20)[:425]
	lines, columns, err := ForTerminal(text)
	if err != nil || columns > 80 {
		t.Fatalf("it takes %d columns (%v)", columns, err)
	}
	for _, background := range []color.Color{color.Black, color.White} {
		if got, err := qr.Decode(screenshot(t, lines, background)); got != text {
			t.Errorf("on %v it reads %q (%v)", background, got, err)
		}
	}
}
