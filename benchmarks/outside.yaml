# smol.yaml, with shorter replies and results, since this model often runs on until it is stopped.
extends: smol.yaml
actor: {max_tokens: 160, context_tokens: 2560}
