"""Compares the values, functions and symbols in notes with the code that they sit on."""
