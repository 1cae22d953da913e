// Package unlinked makes files that have no name, so that none outlives its
// process, however that ends. A [Draft] gets its name once it is whole.
package unlinked

import "os"

// Create returns an empty file on the disk of dir. Closing it frees its room.
func Create(dir string) (*os.File, error) { return create(dir) }
