"""Sphinx's settings."""

import re

from sphinx.pycode import ModuleAnalyzer

import sklearn_margins

# Public classes give the package as their module, so this cannot be read from a scorer.
_SCORERS = "sklearn_margins._certificates.scorers"

project = "sklearn-margins"
copyright = "2026, the sklearn-margins developers"
release = sklearn_margins.__version__

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
html_theme = "furo"
add_module_names = False
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
    "write_computation_times": False,
    "remove_config_comments": True,
}


def describe_scorer(app, what, name, obj, options, lines):
    """Autodoc loses the ``#:`` comment of a value that is listed under its public name."""
    if what == "data":
        comments = ModuleAnalyzer.for_module(_SCORERS).find_attr_docs()
        lines[:] = comments["", name.rpartition(".")[2]]


def escape_shapes(app, what, name, obj, options, lines):
    """To reStructuredText, ``n_features_in_`` in a shape is a link."""
    lines[:] = [re.sub(r"(?<=[( ])(n_\w+)_(?=[,)])", r"\1\\_", line) for line in lines]


def setup(app):
    app.connect("autodoc-process-docstring", escape_shapes, priority=900)
    app.connect("autodoc-process-docstring", describe_scorer, priority=100)
