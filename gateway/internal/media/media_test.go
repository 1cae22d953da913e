package media_test

import (
	"bytes"
	"image"
	"image/color/palette"
	"image/gif"
	"image/png"
	"slices"
	"testing"

	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/media"
)

// wholeFiles returns a file of each shape, by a name for it.
func wholeFiles(t testing.TB) map[string][]byte {
	picture := image.NewPaletted(image.Rect(0, 0, 20, 20), palette.Plan9)
	copy(picture.Pix, Photo(20, 20))
	var still, animation bytes.Buffer
	Check(t, png.Encode(&still, picture))
	Check(t, gif.EncodeAll(&animation, &gif.GIF{Image: []*image.Paletted{picture, picture}, Delay: []int{1, 1}}))
	photo, thumbnail := Photo(32, 32), append([]byte("Exif\x00\x00"), Photo(8, 8)...)
	exif := append([]byte{0xFF, 0xE1, byte((len(thumbnail) + 2) >> 8), byte(len(thumbnail) + 2)}, thumbnail...)
	brand, samples := Box("ftyp", []byte("mp42")), []byte("moov mdat samples")
	return map[string][]byte{
		"JPEG":                     photo,
		"JPEG with a thumbnail":    slices.Concat(photo[:2], exif, photo[2:]),
		"PNG":                      still.Bytes(),
		"GIF":                      animation.Bytes(),
		"WebP":                     []byte("RIFF\x1a\x00\x00\x00WEBPVP8L\x0d\x00\x00\x00\x2f\x00\x00\x00\x10\x07\x10\x11\x11\x88\x88\xfe\x07\x00"),
		"MP4":                      Video(100),
		"MP4 with its index first": slices.Concat(brand, Box("moov"), Box("mdat", samples)),
		"MP4 with a long size":     slices.Concat(brand, Box("moov"), []byte("\x00\x00\x00\x01mdat\x00\x00\x00\x00\x00\x00\x00\x12ab")),
		"MP4 in fragments":         slices.Concat(brand, Box("moov"), Box("moof"), Box("mdat", samples)),
	}
}

func TestAFileIsWholeOrRefused(t *testing.T) {
	for name, data := range wholeFiles(t) {
		t.Run(name, func(t *testing.T) {
			sniffed, _ := media.Sniff(data)
			for _, padding := range []string{"", "\x00\x00\x00", "what a camera appends"} {
				padded := slices.Concat(data, []byte(padding))
				file, err := media.Parse(padded, sniffed.Kind())
				Check(t, err)
				Equal(t, "the bytes", file.Data, padded)
			}
			for end := range data {
				if _, err := media.Parse(data[:end], sniffed.Kind()); err == nil {
					t.Fatalf("%d of its %d bytes are accepted", end, len(data))
				}
			}
			_, err := media.Take([]byte(JSON(Object{"base64": Base64(data[:len(data)*3/4])})), sniffed.Kind())
			Fails(t, err, "cut off")
		})
	}
}

func TestHalfAFrameBeforeAWholeOneIsRefused(t *testing.T) {
	photo := Photo(64, 64)
	_, err := media.Parse(slices.Concat(photo[:len(photo)/2], photo), commands.Image)
	Fails(t, err, "cut off")
}

func TestOnlyAVideoIsCalledOne(t *testing.T) {
	for _, test := range []struct {
		data []byte
		want string
	}{
		{Container("mp42", 1000, "soun", "vide"), "video/mp4"},
		{Container("qt  ", 1000, "vide"), "video/mp4"},
		{Container("M4A ", 1000, "soun"), "audio/mp4"},
		{Container("mp42", 1000, "soun"), "audio/mp4"},
		{Container("isom", 1000, "text"), "application/mp4"},
		{Container("avif", 1000), "image/avif"},
		{Container("heic", 1000), "image/heic"},
		{Container("mif1", 1000), "image/heif"},
	} {
		file, accepted := media.Sniff(test.data)
		Equal(t, "the type", file.MimeType, test.want)
		Equal(t, test.want+" is accepted", accepted, test.want == "video/mp4")
	}
}

func TestAWebcamPhotoGetsItsHuffmanTables(t *testing.T) {
	want, _, err := image.Decode(bytes.NewReader(Photo(64, 48)))
	Check(t, err)
	parsed, err := media.Parse(WebcamPhoto(64, 48), commands.Image)
	Check(t, err)
	sniffed, _ := media.Sniff(WebcamPhoto(64, 48))
	fitted, err := sniffed.Fit(t.Context(), 64, 1<<20)
	Check(t, err)
	for _, file := range []media.File{parsed, fitted} {
		got, _, err := image.Decode(bytes.NewReader(file.Data))
		Check(t, err)
		Equal(t, "the picture", got, want)
	}
	_, err = sniffed.Fit(t.Context(), 32, 1<<20)
	Check(t, err)
}

// What Parse has accepted, it accepts again and leaves as it is.
func FuzzParse(f *testing.F) {
	for _, data := range wholeFiles(f) {
		f.Add(data)
	}
	f.Add(WebcamPhoto(8, 8))
	f.Fuzz(func(t *testing.T, data []byte) {
		sniffed, _ := media.Sniff(data)
		file, err := media.Parse(data, sniffed.Kind())
		if err != nil {
			return
		}
		again, err := media.Parse(file.Data, file.Kind())
		Check(t, err)
		Equal(t, "the bytes", again.Data, file.Data)
	})
}
