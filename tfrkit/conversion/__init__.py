"""From a folder of pictures to TFRecord files. No TensorFlow."""
