"""Plumbing that is not particular to records or images. No TensorFlow."""
