"""Annotated code as a site. Only `plugin` and `standalone` know of mkdocs."""
