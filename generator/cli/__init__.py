"""One module per command or group of commands. A handler takes a dataclass of options, and returns the exit status."""
