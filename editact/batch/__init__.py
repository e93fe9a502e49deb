"""Running many jobs concurrently, within a budget, in a way that can be resumed."""
