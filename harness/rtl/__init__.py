"""Read a design, wire it to the bench, and build its simulator with Verilator."""
