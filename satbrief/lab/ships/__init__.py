"""The ship model for 10 m pixels: its labels, crops, network, training and score."""
