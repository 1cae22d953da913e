package agent

import (
	"context"
	"io"
)

// ReadPicture turns the result of a command that takes a picture into what a model can see.
func ReadPicture(ctx context.Context, result io.Reader, size int64) (Part, error) {
	return readPicture(ctx, result, size)
}
