"""What is in an unknown file, what is wrong with it, and how to read it. No TensorFlow."""
