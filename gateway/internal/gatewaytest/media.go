package gatewaytest

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/jpeg"
	"math/rand/v2"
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
