"""One simulated slide in memory, for trying the steps on."""

from gpupath.slide.simulation.scanning import simulated_slide

__all__ = ["simulated_slide"]
