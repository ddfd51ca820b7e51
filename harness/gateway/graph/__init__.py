"""TVM's graph executor. It runs on the host, and has the agent call each kernel."""
