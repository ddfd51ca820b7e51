"""What runs inside the virtual board, where this package is named `virtual_board`."""
