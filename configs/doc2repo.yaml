# Doc2Repo, with the AEWM authors' settings.
domain: swe
actor:
  temperature: 1.0
  timeout_sec: 1200
  max_tokens: 32768
  context_tokens: 245760
world_model: {timeout_sec: 1200, temperature: 1.0}
# DeepSeek V4 refuses a required call while it thinks. For it, extend this file with
# `reviser: {extra_body: {tool_choice: auto}}`.
reviser: {extra_body: {tool_choice: required}}
revise_to_finish: true
budget: {steps: 400}
sandbox: {timeout_sec: 3600}
