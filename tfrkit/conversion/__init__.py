"""From a folder of images to TFRecord files. No TensorFlow."""
