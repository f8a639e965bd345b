"""Simulated smears, studies and microscopes. No analysis depends on them."""
