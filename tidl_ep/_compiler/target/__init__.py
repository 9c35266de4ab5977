"""Holds the compiled model to an accuracy target: measures its outputs, and searches for the quickest that passes."""
