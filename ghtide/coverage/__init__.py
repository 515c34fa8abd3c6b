"""What the ledger knows, and what it lacks: the one account behind every plan and warning."""
