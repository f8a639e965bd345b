"""Simulated cells, slides and instruments."""
