"""Panes, views and the named commands: what the user and the agent both drive. It needs no terminal."""
