"""What checks the GPU path where there is no GPU. None of it is a GPU run."""
