"""Where the server runs and which library it loads. Each kind of target yields a device."""
