"""A hardware-in-the-loop test harness for VTA. `harness.api` is the whole public API."""
