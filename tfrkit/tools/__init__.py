"""Tools beside the course. Each is imported on first use, by its name in `tfrkit` or `bench`."""
