"""`load`: the readers of `tfrkit.read` with checks, splits, a cache and a device."""
