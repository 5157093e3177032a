"""Flies the daemon itself through a scenario, on a virtual clock."""
