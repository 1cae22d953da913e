//go:build !linux && !darwin && !windows

package unsent

import (
	"errors"
	"time"
)

func bootID() (string, error) { return "", errors.New("only Linux, macOS and Windows give one") }

// sinceBoot is never called, since there is no Clock without a bootID.
func sinceBoot() time.Duration { return 0 }
