"""Runs per-picture functions over many pictures: size buckets, batches, the device mesh and stored results."""
