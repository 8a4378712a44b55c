"""What the indexed reader is built on: the index, and turning its bytes into arrays."""
