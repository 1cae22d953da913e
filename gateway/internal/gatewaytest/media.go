package gatewaytest

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"image"
	"image/jpeg"
	"math/rand/v2"
	"slices"
)

// Photo returns a JPEG of noise, which compresses as badly as any photo.
func Photo(width, height int) []byte {
	picture := image.NewGray(image.Rect(0, 0, width, height))
	_, _ = rand.NewChaCha8([32]byte{}).Read(picture.Pix) // It never fails.
	var file bytes.Buffer
	if err := jpeg.Encode(&file, picture, nil); err != nil {
		panic(err)
	}
	return file.Bytes()
}

// Base64 encodes data as nodes do.
func Base64(data []byte) string { return base64.StdEncoding.EncodeToString(data) }

// WebcamPhoto returns Photo without its Huffman tables, as Motion JPEG has it.
func WebcamPhoto(width, height int) []byte {
	photo := Photo(width, height)
	start := bytes.Index(photo, []byte{0xFF, 0xC4})
	return slices.Delete(photo, start, start+2+int(binary.BigEndian.Uint16(photo[start+2:])))
}

// Video returns the outline of an MP4 with so many bytes of samples.
func Video(size int) []byte { return Container("isom", size, "soun", "vide") }

// Container returns the outline of a file in MP4's container, with tracks of the given kinds.
func Container(brand string, size int, trackKinds ...string) []byte {
	var tracks []byte
	for _, kind := range trackKinds {
		tracks = append(tracks, Box("trak", Box("mdia", Box("hdlr", make([]byte, 8), []byte(kind))))...)
	}
	return slices.Concat(Box("ftyp", []byte(brand+"\x00\x00\x00\x00isom")), Box("mdat", bytes.Repeat([]byte{0xFF}, size)), Box("moov", tracks))
}

// Box returns a box of an MP4.
func Box(name string, contents ...[]byte) []byte {
	content := slices.Concat(contents...)
	size := binary.BigEndian.AppendUint32(nil, uint32(8+len(content))) //nolint:gosec // Tests make small files.
	return slices.Concat(size, []byte(name), content)
}
