"""Kept for the import paths below it."""
