//go:build !linux

package filecopy

import "os"

// reserve leaves it to a write to find that the disk is full.
func reserve(*os.File, int64) error { return nil }

func startWriteBack(*os.File, int64, int64) {}
