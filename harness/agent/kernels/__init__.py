"""What TVM's clients need beyond arrays: compiled kernels, their timers, and profilers."""
