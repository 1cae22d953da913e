//go:build !linux

package cli

import (
	"errors"
	"os"
)

func createUnnamed(string) (*os.File, error) { return nil, errors.ErrUnsupported }

func nameDraft(*os.File, string) (string, error) { return "", errors.ErrUnsupported }
