"""Wire formats: other APIs' messages as OpenAI chat dicts, and streams of events."""
