"""Read binaries without loading them, resolve them as a loader would, and explain the result."""
