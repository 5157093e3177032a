"""Measurements. Each gives a table, JSON and a plot."""
