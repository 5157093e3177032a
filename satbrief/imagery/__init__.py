"""Files to calibrated tiles: formats, georeference, screening and pictures."""
