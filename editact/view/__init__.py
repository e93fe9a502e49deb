"""The live page of `editact view`."""
