"""Tables of measurements: what they show, and their files. No TensorFlow."""
