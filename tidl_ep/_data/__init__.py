"""From users' images, lists and arrays to the frames that a model is fed."""
