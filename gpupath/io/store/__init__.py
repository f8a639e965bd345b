"""gpupath's own files, and the writing of any file whole or not at all."""
