"""Gathering evidence, and pure rules from evidence to findings."""
