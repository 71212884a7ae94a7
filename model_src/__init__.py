"""Runnable, fully annotated models."""
