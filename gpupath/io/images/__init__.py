"""Stacks and slides, from the files that microscopes and scanners write."""
