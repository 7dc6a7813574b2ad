"""`korvid NAME`. A module has `add_arguments(parser)`, and `async run(options, arguments)` for the exit code."""
