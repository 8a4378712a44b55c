"""The parts of the indexed reader: its index, and turning the bytes it finds into arrays."""
