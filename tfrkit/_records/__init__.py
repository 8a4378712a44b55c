"""Bytes on disk: compression, framing, finding shards, `Example` messages. No TensorFlow."""
