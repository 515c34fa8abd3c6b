"""Writes a stream's members to a folder of static TREE pages."""
