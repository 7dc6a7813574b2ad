"""Pure functions from facts to findings. They know what Kubernetes says, and nothing of any one application."""
