package agent

import (
	"context"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/media"
)

const (
	maxToolText = 30_000
	// maxPictureResult holds a photo of 24 MB in base64.
	maxPictureResult   = 32 << 20
	largePictureResult = 1 << 20
	// maxToolPicture is for one picture after scaling, and maxTurnPictures for
	// the base64 of all in a turn.
	maxToolPicture  = 1 << 20
	maxTurnPictures = 12 << 20
)

var errManyPictures = fmt.Errorf("not run: this turn has taken its %d MiB of pictures, so tell the user what is left", maxTurnPictures>>20)

// largeResult is held while a large picture's result is in memory, so that
// those which wait to be scaled take none.
var largeResult = make(chan struct{}, 1)

// present turns a command's result into what a model can take, and reads no
// more of it than that needs.
func (r *request) present(ctx context.Context, kind commands.Result, result io.Reader, size int64) ([]Part, error) {
	var text string
	switch {
	case kind == commands.Image:
		picture, err := readPicture(ctx, result, size)
		if err != nil {
			return nil, err
		}
		r.pictureBytes += len(picture.Content)
		return []Part{{Type: PartText, Text: "The node took this picture."}, picture}, nil
	case kind == commands.Video:
		text = fmt.Sprintf("The node recorded a video of about %d KB, which cannot be shown here and was not kept.", size*3/4000)
	case size == 0:
		text = "Done."
	default:
		start, err := readStart(result, min(size, maxToolText+1))
		if err != nil {
			return nil, err
		}
		text = shorten(string(start), size)
	}
	return []Part{{Type: PartText, Text: text}}, nil
}

func readStart(result io.Reader, size int64) ([]byte, error) {
	start := make([]byte, size)
	if _, err := io.ReadFull(result, start); err != nil {
		return nil, fmt.Errorf("the command ran, but its result cannot be read: %w", err)
	}
	return start, nil
}

// shorten cuts the start of a text of that size between two characters, and says so.
func shorten(start string, size int64) string {
	if len(start) <= maxToolText {
		return start
	}
	end := maxToolText
	for end > maxToolText-utf8.UTFMax && !utf8.RuneStart(start[end]) {
		end--
	}
	return fmt.Sprintf("%s\n(Cut off: the result has %d bytes.)", start[:end], size)
}

func readPicture(ctx context.Context, result io.Reader, size int64) (Part, error) {
	if size > maxPictureResult {
		return Part{}, fmt.Errorf("the picture's result has %d bytes, over the limit of %d: ask for a smaller one", size, maxPictureResult)
	}
	if size > largePictureResult {
		select {
		case largeResult <- struct{}{}:
			defer func() { <-largeResult }()
		case <-ctx.Done():
			return Part{}, context.Cause(ctx)
		}
	}
	payload, err := readStart(result, size)
	if err != nil {
		return Part{}, err
	}
	picture, err := media.Take(payload, commands.Image)
	if err != nil {
		return Part{}, err
	}
	picture, err = picture.Fit(ctx, scaledSide, maxToolPicture)
	if err != nil {
		return Part{}, err
	}
	return ImagePart(picture, ""), nil
}
