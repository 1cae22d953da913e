package media

import (
	"bytes"
	"encoding/binary"
)

// jpegHeader is what scaling needs to know, and image.DecodeConfig does not tell.
type jpegHeader struct {
	orientation   uint16 // as in EXIF, or 0
	bytesPerPixel float64
}

// readJPEGHeader takes any bytes. Where it cannot follow them, it assumes the
// most costly kind of JPEG.
func readJPEGHeader(data []byte) jpegHeader {
	header := jpegHeader{bytesPerPixel: 24}
	for segment := range jpegSegments(data) {
		switch {
		case segment.marker == markerScan:
			return header
		case segment.isHuffmanFrame():
			header.bytesPerPixel = frameCost(segment.content, segment.marker == markerProgressive)
		case segment.marker == markerEXIF && header.orientation == 0:
			header.orientation = exifOrientation(segment.content)
		}
	}
	return header
}

// frameCost returns the decoder's bytes for a pixel of a frame.
func frameCost(frame []byte, progressive bool) float64 {
	const firstComponent, componentSize = 6, 3
	components, samples, most, isRGB := 0, 0, 1, false
	for i := firstComponent; i+componentSize <= len(frame); i += componentSize {
		count := int(frame[i+1]>>4) * int(frame[i+1]&0xF)
		components, samples, most = components+1, samples+count, max(most, count)
		isRGB = isRGB || frame[i] == 'R'
	}
	cost := float64(samples) / float64(most)
	if progressive {
		cost *= 5 // Each sample also has a coefficient of four bytes.
	}
	if isRGB || components == 4 {
		cost += 4 // These are converted into a second picture.
	}
	return cost
}

func exifOrientation(segment []byte) uint16 {
	const orientationTag, entrySize = 0x0112, 12
	tiff, ok := bytes.CutPrefix(segment, []byte("Exif\x00\x00"))
	if !ok || len(tiff) < 8 {
		return 0
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := int64(order.Uint32(tiff[4:]))
	if directory+2 > int64(len(tiff)) {
		return 0
	}
	entries := tiff[directory+2:]
	for left := order.Uint16(tiff[directory:]); left > 0 && len(entries) >= entrySize; left-- {
		if order.Uint16(entries) == orientationTag {
			return order.Uint16(entries[8:])
		}
		entries = entries[entrySize:]
	}
	return 0
}
