"""The steps that find nuclei: entropy, supervoxels, candidates, their scores and their outlines."""
