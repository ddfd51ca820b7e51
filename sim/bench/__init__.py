"""The cocotb bench. It runs inside the simulator, which tsim's library starts."""
