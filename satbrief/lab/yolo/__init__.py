"""Brings Ultralytics' ONNX exports into bundles."""
