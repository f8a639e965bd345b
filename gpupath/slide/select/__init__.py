"""From features to the cells that are fit for PWS, and the order in which to visit them."""
