"""urwid, and the terminal under it: draws the workspace, reads keys, and lends the terminal."""
