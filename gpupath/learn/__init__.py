"""Classifiers as plain arrays, and their validation. Tables are small, so prediction is NumPy on any device."""
