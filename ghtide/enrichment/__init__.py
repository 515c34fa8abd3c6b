"""Fills in from GitHub's API what the archive lacks."""
