"""Reads eye trackers' files into one table of fixations. `pipeline` has the stages, in their order."""
