"""Reading and writing files: text, JSON, YAML, tables and archives, and masking keys."""
