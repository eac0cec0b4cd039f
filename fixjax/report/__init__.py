"""Figures, overlays and the HTML page."""
