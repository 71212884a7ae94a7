"""The baseline: findings that a project has recorded, so that only new ones fail."""
