"""From masks and pixels to the features of each object."""
