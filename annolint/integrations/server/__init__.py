"""The language server. It reads what the editor sends, and never runs it."""
