package nodehost

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// fullProgram is the name by which scripts call "emit", whichever program is installed.
const fullProgram = "nodegate"

func (h *host) linkDir() string { return h.home.Path("script-path") }

// linkAsNodegate gives a program of another name a link called nodegate, for scripts.
func (h *host) linkAsNodegate() {
	if h.program == fullProgram || isOnPath(fullProgram) {
		return
	}
	if err := linkSelf(h.linkDir()); err != nil {
		h.log.Warn(fmt.Sprintf(`scripts must report with "%s emit", since there is no link called %s: %v`, h.program, fullProgram, err))
	}
}

func linkSelf(dir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	link := filepath.Join(dir, fullProgram)
	if runtime.GOOS == "windows" {
		link += ".exe"
	}
	if target, _ := os.Readlink(link); target == self { // Without a link there is no target.
		return nil
	}
	_ = os.Remove(link) // The program may have moved. If the old link stays, making one says so.
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.Symlink(self, link)
}

// scriptEnvironment lets a script find nodegate and this program, which a service's
// PATH may not have. What PATH has comes first.
func (h *host) scriptEnvironment() []string {
	env, path := h.programEnvironment(), os.Getenv("PATH")
	if path == "" {
		return env
	}
	dirs := []string{path}
	if self, err := os.Executable(); err == nil && !isOnPath(h.program) {
		dirs = append(dirs, filepath.Dir(self))
	}
	if h.program != fullProgram {
		dirs = append(dirs, h.linkDir())
	}
	return append(env, "PATH="+strings.Join(dirs, string(os.PathListSeparator)))
}

func isOnPath(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}
