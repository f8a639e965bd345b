"""Simulated stacks, studies and microscopes. No analysis depends on them."""
