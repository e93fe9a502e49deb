"""The groups of settings. The manual shows the docstring under each setting."""
