"""From calibrated spectra to a site's class."""
