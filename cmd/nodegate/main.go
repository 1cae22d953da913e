// Command nodegate is the gateway, its command line and the node host.
package main

import (
	"os"

	"github.com/nodegate/nodegate/gateway/cli"
)

func main() { os.Exit(cli.Main()) }
