"""The host's side of TVM's RPC protocol."""
