// Package qrcode draws QR codes, for terminals and for pages.
package qrcode

import (
	"encoding/base64"
	"fmt"
	"strings"

	qr "github.com/piglig/go-qr"
)

const (
	// margin is how many light modules a scanner needs on each side.
	margin = 4
	// scale is the pixels of a module in an image.
	scale = 8
)

// A screen shows a code undamaged, so the least correction gives the best size.
func encode(text string) (*qr.QrCode, error) { return qr.EncodeText(text, qr.Low) }

// CheckFormat refuses a format that DataURL does not know.
func CheckFormat(format string) error {
	if format != "svg" && format != "png" {
		return fmt.Errorf(`a QR code is "svg" or "png", not %.40q`, format)
	}
	return nil
}

// DataURL returns the code as a data: URL of an image, whose format is "svg" or "png".
func DataURL(text, format string) (string, error) {
	if err := CheckFormat(format); err != nil {
		return "", err
	}
	code, err := encode(text)
	if err != nil {
		return "", err
	}
	mediaType, draw, border := "image/png", code.ToPNGBytes, margin
	if format == "svg" { // The library counts this border in pixels, and that of a PNG in modules.
		mediaType, draw, border = "image/svg+xml", code.ToSVGBytes, margin*scale
	}
	image, err := draw(qr.NewQrCodeImgConfig(scale, border, qr.WithOptimalSVG()))
	if err != nil {
		return "", err
	}
	return "data:" + mediaType + ";base64," + base64.StdEncoding.EncodeToString(image), nil
}

// blackOnWhite names colours beyond the first 16, which a terminal's theme does not change.
const blackOnWhite = "\x1b[38;5;16;48;5;231m"

// ForTerminal returns the code as lines of text, and how many columns they take.
// A character is two modules, one above the other.
func ForTerminal(text string) (lines string, columns int, _ error) {
	code, err := encode(text)
	if err != nil {
		return "", 0, err
	}
	var out strings.Builder
	for y := -margin; y < code.Size()+margin; y += 2 {
		out.WriteString(blackOnWhite)
		for x := -margin; x < code.Size()+margin; x++ {
			out.WriteRune(halfBlocks(code.Module(x, y), code.Module(x, y+1)))
		}
		out.WriteString("\x1b[0m\n")
	}
	return out.String(), code.Size() + 2*margin, nil
}

func halfBlocks(upper, lower bool) rune {
	switch {
	case upper && lower:
		return '█'
	case upper:
		return '▀'
	case lower:
		return '▄'
	default:
		return ' '
	}
}
