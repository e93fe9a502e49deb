# Lies over smol.yaml: `careful`, with another reviser.
extends: careful
reviser: {kind: "benchmarks/reviser_examples.py:WithExamples", timeout_sec: 1200}
