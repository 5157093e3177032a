"""Tiles to detections: model bundles, guarded weights, decoding and seams."""
