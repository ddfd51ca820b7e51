"""The C side of a device, and its cached native and cross builds."""
