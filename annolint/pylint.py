"""The name that `pylint --load-plugins=annolint.pylint` loads."""

from annolint.integrations.pylint_checker import register

__all__ = ["register"]
