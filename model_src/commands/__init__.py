"""Subcommands of `python -m model_src`. Each module has `add_arguments` and `run`."""
