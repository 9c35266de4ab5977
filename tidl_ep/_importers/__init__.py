"""Readers of what users bring: TI's import configurations, and Caffe, TensorFlow and TFLite models."""
