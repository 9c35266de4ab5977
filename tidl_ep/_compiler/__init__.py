"""The compile path: partition, lower, simplify, calibrate, quantize, store. Running artifacts never imports it."""
