"""From tiles to a slide-map: shading, registration and placement."""
