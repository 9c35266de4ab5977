"""The `tidl-ep` command and the Python functions behind it."""
