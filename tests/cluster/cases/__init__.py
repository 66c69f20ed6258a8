"""The cases, a module for each recipe."""
