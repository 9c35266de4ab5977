"""The score that users care about: reads a model's answers, and grades them against labels or against float."""
