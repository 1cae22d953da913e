package media

import "encoding/binary"

func isWholePNG(data []byte) bool {
	const signatureSize, chunkOverhead = 8, 12 // A chunk has a length, a name and a checksum.
	hasPixels := false
	for rest := skip(data, signatureSize); len(rest) >= chunkOverhead; {
		switch string(rest[4:8]) {
		case "IDAT":
			hasPixels = true
		case "IEND":
			return hasPixels
		}
		rest = skip(rest, chunkOverhead+int64(binary.BigEndian.Uint32(rest)))
	}
	return false
}

func isWholeWebP(data []byte) bool {
	const riffHeaderSize, emptySize = 8, 20
	size := riffHeaderSize + int64(binary.LittleEndian.Uint32(data[4:]))
	return size > emptySize && size <= int64(len(data))
}

func isWholeGIF(data []byte) bool {
	const (
		extension, picture, trailer = '!', ',', ';'
		headerSize, headerFlags     = 13, 10
		pictureSize, pictureFlags   = 10, 9
	)
	if len(data) < headerSize {
		return false
	}
	hasPixels := false
	for rest := skip(data, headerSize+gifPaletteSize(data[headerFlags])); len(rest) > 0; {
		switch {
		case rest[0] == trailer:
			return hasPixels
		case rest[0] == extension:
			rest = skipGIFBlocks(skip(rest, 2))
		case rest[0] == picture && len(rest) >= pictureSize:
			hasPixels = true
			const codeSize = 1
			rest = skipGIFBlocks(skip(rest, pictureSize+gifPaletteSize(rest[pictureFlags])+codeSize))
		default:
			return false
		}
	}
	return false
}

func gifPaletteSize(flags byte) int64 {
	const hasPalette, depth = 0x80, 0x07
	if flags&hasPalette == 0 {
		return 0
	}
	return 3 << (1 + flags&depth)
}

// skipGIFBlocks passes blocks that each begin with their length, up to an empty one.
func skipGIFBlocks(data []byte) []byte {
	for len(data) > 0 && data[0] != 0 {
		data = skip(data, 1+int64(data[0]))
	}
	return skip(data, 1)
}

// skip returns what follows the first n bytes, which may be nothing.
func skip(data []byte, n int64) []byte { return data[min(n, int64(len(data))):] }
