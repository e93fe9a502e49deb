# Lies over smol.yaml, to have the model itself judge every step.
judge: {kind: fast}
