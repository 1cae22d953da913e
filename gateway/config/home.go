package config

import (
	"github.com/nodegate/nodegate/gateway/internal/statedir"
)

// Home is the state folder. Its methods Path, ConfigFile, Database, Socket and
// Certificate return paths in it, and Lock holds it for one role.
type Home = statedir.Home

// FindHome returns the folder that dir names, or else $NODEGATE_HOME, or else
// ~/.nodegate.
func FindHome(dir string) (Home, error) { return statedir.Find(dir) }
