"""Simulated tissue, probes and studies. No analysis depends on them."""
