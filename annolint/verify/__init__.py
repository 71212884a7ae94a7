"""Judges the claims in notes against real runs. `annolint.verify.api` is the way in."""
