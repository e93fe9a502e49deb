# The embedded model, as `make llama` serves it.
actor:
  model: smol
  base_url: http://127.0.0.1:8080/v1
  actions: text
  temperature: 0
  max_tokens: 256
  timeout_sec: 1200
budget: {steps: 7}
