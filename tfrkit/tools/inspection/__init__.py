"""The report on an unknown file: what is in it, what is wrong, and code to read it."""
