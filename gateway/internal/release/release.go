// Package release says which build of nodegate this is.
package release

import "runtime/debug"

// version is set by the linker in release builds.
var version string

// Version returns the release's version, or else what the Go tools recorded.
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
