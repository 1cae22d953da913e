package nodehost

import (
	"net"
	"path/filepath"
	"slices"
	"strings"
)

// birthplace is where a node made its id, in digests. It tells a copy of the state
// folder from the original. The host name and the machine id cannot, since an image
// gives them to every copy. It is a stored format.
type birthplace struct {
	Folder string `json:"folderSha256,omitempty"`
	// Adapters has a word for each network adapter's hardware address.
	Adapters string `json:"adaptersSha256,omitempty"`
}

// placeOf returns the birthplace of an id that is made now, in the folder dir.
func placeOf(dir string) birthplace {
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	var adapters []string
	interfaces, _ := net.Interfaces() // Without them, the folder alone decides.
	for _, adapter := range interfaces {
		if slices.ContainsFunc(adapter.HardwareAddr, func(b byte) bool { return b != 0 }) {
			adapters = append(adapters, digest(adapter.HardwareAddr.String()))
		}
	}
	return birthplace{Folder: digest(dir), Adapters: strings.Join(adapters, " ")}
}

// isElsewhere reports whether p is known to be another place than here. Adapters
// come and go, so one in common is enough.
func (p birthplace) isElsewhere(here birthplace) bool {
	if p == (birthplace{}) {
		return false
	}
	then, now := strings.Fields(p.Adapters), strings.Fields(here.Adapters)
	shareOne := slices.ContainsFunc(then, func(adapter string) bool { return slices.Contains(now, adapter) })
	otherMachine := len(then) > 0 && len(now) > 0 && !shareOne
	return p.Folder != here.Folder || otherMachine
}
