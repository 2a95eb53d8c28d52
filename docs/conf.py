"""Settings for `make docs`. Sphinx reads from the repository's root, so links work as they do there."""

project = html_title = "hyperdrone"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/index"
include_patterns = ["*.md", "docs/**", "api/*.md", "testdata/*/*.md", "tools/*/*.md"]
exclude_patterns = [".*", "build"]
myst_heading_anchors = 3
smartquotes = False

default_role = "code"
autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
python_maximum_signature_line_length = 90

html_theme = "furo"
html_show_copyright = html_copy_source = False
