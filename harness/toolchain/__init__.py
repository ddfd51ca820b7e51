"""Find or install the outside tools that builds need."""
