"""An object in words, as `kubectl describe` tells it."""
