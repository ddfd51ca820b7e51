"""Get a device: resolve the options, then lease a board or start a simulator."""
