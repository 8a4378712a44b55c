"""The stages of a dataset and their graphs, read through TensorFlow's private modules."""
