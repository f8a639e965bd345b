"""Images, spectra, manifests and annotations in; HDF5 records and exports out."""
