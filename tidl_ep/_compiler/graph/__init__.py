"""The engine's graph, which every later stage edits or runs."""
