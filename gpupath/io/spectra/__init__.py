"""Spectra, from the files that spectrometers write."""
