// Command nodegate-node is the node host alone, for small machines.
package main

import (
	"os"

	"github.com/nodegate/nodegate/gateway/cli/node"
)

func main() { os.Exit(node.Main()) }
