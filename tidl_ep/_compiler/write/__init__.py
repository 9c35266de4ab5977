"""Writes the artifacts, and the listings and pictures beside them."""
