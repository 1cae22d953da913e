//go:build !unix

package nodecli

import "os"

// hasPipedInput cannot tell on this system without reading.
func hasPipedInput(*os.File) bool { return false }
