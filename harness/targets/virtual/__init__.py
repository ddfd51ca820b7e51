"""A PYNQ board made of processes on this machine, reached over SSH like any other."""
