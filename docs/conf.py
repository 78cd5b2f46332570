"""Builds the manual and the API reference: sphinx-build -W docs build/manual"""

project = "lt_fast"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
default_role = "literal"
autodoc_typehints = "none"
# Members that scikit-learn documents are left to its own reference.
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator,ClassifierMixin,RegressorMixin,TransformerMixin,tuple",
}
napoleon_use_ivar = True


def skip_metadata_routing(app, what, name, member, skip, options):
    return name.endswith("_request") or name in ("get_metadata_routing", "set_output") or None


def setup(app):
    app.connect("autodoc-skip-member", skip_metadata_routing)
