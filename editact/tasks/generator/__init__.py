"""A seeded generator of small shell tasks, in the halves `dev` and `test`."""
