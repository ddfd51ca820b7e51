"""Read, identify and fetch bitstreams."""
