package client

// Observe adds callbacks that get the same as the Config's OnEvent and OnState, after
// those and under the same rules. It must be called before Run.
func (n *Node) Observe(onEvent func(name string, payload []byte), onState func(State)) {
	earlier := n.config
	n.config.OnEvent = func(name string, payload []byte) {
		if earlier.OnEvent != nil {
			earlier.OnEvent(name, payload)
		}
		onEvent(name, payload)
	}
	n.config.OnState = func(state State) {
		if earlier.OnState != nil {
			earlier.OnState(state)
		}
		onState(state)
	}
}
