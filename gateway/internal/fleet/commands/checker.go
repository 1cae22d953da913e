package commands

import (
	"hash/maphash"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxSchemaMemory = 32 << 20
	maxVerdicts     = 4096
)

var seed = maphash.MakeSeed()

// Checker judges the params of invokes. Nodes that say the same of a command share
// one compiled schema, and params that are asked about again, as those of a held
// command or a fan-out are, cost only their hash. Its zero value is ready, and safe
// for concurrent use.
type Checker struct {
	mu       sync.Mutex
	schemas  map[schemaKey]*schema // nil for a command whose params all pass
	memory   int
	verdicts map[verdictKey]error
}

type schemaKey struct {
	command    string
	ofOpenClaw bool
	said       uint64
}

type verdictKey struct {
	schemaKey
	params uint64
}

// Check returns how params contradict the schema of a command, of which a node has
// said what [Command.With] takes. Ranges in the catalogue do not count, since the apps
// clamp a number to theirs. The first time that a node's schema proves unusable,
// ignored is called.
func (c *Checker) Check(command Command, said jsontext.Value, params []byte, ignored func(why error)) error {
	if said == nil && command.Params == nil {
		return nil
	}
	key := verdictKey{schemaKey{command.Name, command.ofOpenClaw, maphash.Bytes(seed, said)}, maphash.Bytes(seed, params)}
	c.mu.Lock()
	verdict, judged := c.verdicts[key]
	s, compiled := c.schemas[key.schemaKey]
	c.mu.Unlock()
	if judged {
		return verdict
	}
	if !compiled {
		var err error
		s, err = command.With(said).compile(false)
		if first := c.keepSchema(key.schemaKey, s); first && err != nil {
			ignored(err)
		}
	}
	if s == nil {
		return nil
	}
	verdict = s.judge(command.Name, params)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.verdicts == nil || len(c.verdicts) >= maxVerdicts {
		c.verdicts = map[verdictKey]error{}
	}
	c.verdicts[key] = verdict
	return verdict
}

// keepSchema reports whether the key is new. It makes room by dropping others at random.
func (c *Checker) keepSchema(key schemaKey, s *schema) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, kept := c.schemas[key]; kept {
		return false
	}
	if c.schemas == nil {
		c.schemas = map[schemaKey]*schema{}
	}
	c.memory += memoryOf(s)
	for other, dropped := range c.schemas {
		if c.memory <= maxSchemaMemory {
			break
		}
		c.memory -= memoryOf(dropped)
		delete(c.schemas, other)
	}
	c.schemas[key] = s
	return true
}

func memoryOf(s *schema) int {
	const entry = 256
	if s == nil {
		return entry
	}
	return entry + s.memory
}
