"""What the agent does on a PYNQ board. pynq is imported here alone, and only when it is used."""
