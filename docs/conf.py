"""Builds the manual: sphinx-build --fail-on-warning docs site"""

import gpupath

project, release = "gpupath", gpupath.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title = "furo", "gpupath"
html_show_copyright = html_show_sourcelink = False
exclude_patterns = ["README.md"]  # index.rst includes it
myst_heading_anchors = 3
default_role = "literal"
autodoc_typehints = "description"
autodoc_member_order = "bysource"
autodoc_default_options = {"members": True, "exclude-members": "model_config"}
