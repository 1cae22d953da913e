package process

import (
	"os/exec"
	"strconv"
)

func startInOwnGroup(*exec.Cmd) {}

// stopGroup kills the tree at once, since Windows has no SIGTERM.
func stopGroup(leader int) error {
	return exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(leader)).Run()
}
