"""Generated from proto/link.proto by `proto/generate`."""
