"""Cycle-accurate simulation of RTL, under cocotb and Verilator."""
