"""The ways to reach an instrument. Each meets the interface of `live.instrument`."""
