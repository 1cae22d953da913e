package filetype

import (
	"encoding/binary"
	"io"
)

// maxSegments bounds the reads that finding a JPEG's frame costs.
const maxSegments = 1 << 12

// ImageSize returns the pixels across and down that the header of an accepted image
// gives, or zeros.
func ImageSize(file *io.SectionReader) (width, height int) {
	head := readAt(file, 0, 30)
	switch mimeType := Of(file); {
	case mimeType == "image/jpeg":
		return jpegSize(file)
	case mimeType == "image/png" && len(head) >= 24:
		const belowSignBit = 1<<31 - 1
		return int(binary.BigEndian.Uint32(head[16:]) & belowSignBit), int(binary.BigEndian.Uint32(head[20:]) & belowSignBit)
	case mimeType == "image/gif" && len(head) >= 10:
		return int(binary.LittleEndian.Uint16(head[6:])), int(binary.LittleEndian.Uint16(head[8:]))
	case mimeType == "image/webp" && len(head) >= 30:
		return webPSize(head)
	default:
		return 0, 0
	}
}

// webPSize reads the first chunk, which is of a lossy, a lossless or an extended file.
func webPSize(head []byte) (width, height int) {
	const bits14, bits24 = 1<<14 - 1, 1<<24 - 1
	at := func(offset int) uint32 { return binary.LittleEndian.Uint32(head[offset:]) }
	switch string(head[12:16]) {
	case "VP8 ":
		return int(at(26) & bits14), int(at(26) >> 16 & bits14)
	case "VP8L":
		return int(at(21)&bits14) + 1, int(at(21)>>14&bits14) + 1
	case "VP8X":
		return int(at(24)&bits24) + 1, int(at(26)>>8) + 1
	default:
		return 0, 0
	}
}

// jpegSize skips segments up to the start of the frame.
func jpegSize(file *io.SectionReader) (width, height int) {
	const fill, baseline, progressive, scan = 0xff, 0xc0, 0xc2, 0xda
	offset := int64(2)
	for range maxSegments {
		segment := readAt(file, offset, 9)
		switch {
		case len(segment) < 9:
			return 0, 0
		case segment[0] != fill || segment[1] == fill || segment[1] == 0: // Cameras pad between segments.
			offset++
		case segment[1] >= baseline && segment[1] <= progressive:
			return int(binary.BigEndian.Uint16(segment[7:])), int(binary.BigEndian.Uint16(segment[5:]))
		case segment[1] == scan:
			return 0, 0
		default:
			offset += 2 + int64(binary.BigEndian.Uint16(segment[2:]))
		}
	}
	return 0, 0
}
