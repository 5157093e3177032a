"""Training, quantising and scoring. Needs the `lab` extra, and is never imported on board."""
