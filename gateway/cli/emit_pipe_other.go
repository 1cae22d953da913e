//go:build !unix

package cli

import "os"

// hasPipedInput cannot tell on this system without reading.
func hasPipedInput(*os.File) bool { return false }
