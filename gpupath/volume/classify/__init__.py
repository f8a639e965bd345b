"""From a stack's statistics to its tumour type, and the validation of that."""
