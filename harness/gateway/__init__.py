"""Stands between stock TVM clients and the agent, and lets through only what has been checked."""
