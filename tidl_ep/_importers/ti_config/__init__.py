"""TI's import configurations: their syntax, their keys, and the model that they describe."""
