"""What the tests run on: a real cluster, a pseudo-terminal and loopback servers."""
