"""Supervised children, the thread bridge and the command bus. Knows nothing of Kubernetes."""
