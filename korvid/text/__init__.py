"""Making outside text safe: for the screen, for a model, and as YAML."""
