"""config.yaml, read into frozen classes."""
