"""Draws graphs as SVG, for the report and for the pictures in an artifacts folder."""
