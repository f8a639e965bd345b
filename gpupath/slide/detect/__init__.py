"""From a slide-map's pixels to the masks of its objects."""
