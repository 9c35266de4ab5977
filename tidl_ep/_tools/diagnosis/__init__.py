"""Measures what fixed point loses, layer by layer, and tries remedies."""
