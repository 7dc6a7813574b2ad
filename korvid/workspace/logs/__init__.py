"""The log view: its buffer, its filter, and how a line is shown."""
