// Command nodegate-bench measures the gateway beside its peers.
package main

import (
	"fmt"
	"os"

	"github.com/nodegate/nodegate/gateway/cli/bench"
)

func main() {
	if err := bench.Run(); err != nil {
		fmt.Fprintln(os.Stderr, "nodegate-bench:", err)
		os.Exit(1)
	}
}
