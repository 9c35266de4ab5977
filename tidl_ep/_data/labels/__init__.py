"""Reads the right answers for a test set: classes, boxes or masks."""
