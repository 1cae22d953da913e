//go:build !linux

package unlinked

import (
	"errors"
	"os"
)

func createLinkable(*os.Root) (*os.File, error) { return nil, errors.ErrUnsupported }

func link(*os.File, *os.Root, string) error { return errors.ErrUnsupported }
