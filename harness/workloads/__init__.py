"""Layer tables, the conv2d planner, test data and the NumPy reference."""
