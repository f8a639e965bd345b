"""From raw counts to spectra that can be compared, and the checks on their quality."""
