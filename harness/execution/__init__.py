"""Run programs on a target, and verify all of memory."""
