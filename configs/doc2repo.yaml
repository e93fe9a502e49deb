# Doc2Repo, with the AEWM authors' settings.
domain: swe
actor:
  temperature: 1.0
  timeout_sec: 1200
  max_tokens: 16384
  context_tokens: 245760
world_model: {timeout_sec: 1200, temperature: 1.0}
reviser: {extra_body: {tool_choice: required}}
revise_to_finish: true
budget: {steps: 400}
sandbox: {timeout_sec: 3600}
