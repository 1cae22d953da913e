//go:build !linux

package bench

import (
	"context"
	"io"
)

func openSlowLink(context.Context) (io.Closer, error) { return nil, errNoSlowLink }
