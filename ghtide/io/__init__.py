"""Plumbing that any program needs: HTTP, retries, CSV, JSON documents and whole-file writes."""
