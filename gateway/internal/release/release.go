// Package release says which build of nodegate this is.
package release

import (
	"runtime/debug"
	"sync"
)

// version is set by the linker in release builds.
var version string

// Version returns the release's version, or else what the Go tools recorded.
func Version() string {
	if version != "" {
		return version
	}
	return recorded()
}

// recorded is asked once, since that parses the list of all modules.
var recorded = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
})
