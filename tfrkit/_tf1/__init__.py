"""Inherited TensorFlow 1 code: importing it, building its graph, and explaining its errors."""
