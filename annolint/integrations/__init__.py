"""Adapters for other tools. They hold no rule logic."""
