"""Which wavelengths are worth measuring."""
