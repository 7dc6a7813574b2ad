"""Plugins and k9s's files."""
