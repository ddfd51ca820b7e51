"""A hardware-in-the-loop test harness for VTA."""
