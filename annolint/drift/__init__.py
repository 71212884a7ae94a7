"""Drift: what a file's git history says about its notes."""
