"""Whole studies: a data set in, tables out."""
