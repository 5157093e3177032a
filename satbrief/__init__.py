"""On-board object detection for small satellites: tiles in, briefs down."""
