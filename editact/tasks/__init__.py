"""Tasks that can be verified: their suites, sandboxes and verifiers, and a generator."""
