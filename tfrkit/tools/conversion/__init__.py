"""From images to TFRecord files: make a table, check it, write it. No TensorFlow."""
