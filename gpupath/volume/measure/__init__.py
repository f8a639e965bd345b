"""From outlined nuclei to numbers: shape, arrangement, and the quality of the stack."""
