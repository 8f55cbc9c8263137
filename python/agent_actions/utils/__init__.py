"""Holds import paths of Agent Actions that existing tools use."""
