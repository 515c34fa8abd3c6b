"""Publishes the lake as a Linked Data Event Stream (LDES), and mirrors other streams."""
