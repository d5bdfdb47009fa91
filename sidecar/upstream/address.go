package upstream

// Address returns where the server listens, as HOST:PORT or unix:PATH.
func (c HTTPConfig) Address() (string, error) {
	_, dial, err := c.target()
	if dial.Network == "unix" {
		return "unix:" + dial.Address, err
	}
	return dial.Address, err
}
