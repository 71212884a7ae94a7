"""The linter that keeps comments in PyTorch model code true."""

__version__ = "0.1.0"
