# A hosted API: OpenAI, with the key in OPENAI_API_KEY. For another provider, extend this file with
# its base_url, its models and api_key_env.
actor:
  model: gpt-5.4
  # Gateways cut connections that stay silent while a model thinks.
  stream: true
  retries: 6
world_model:
  model: gpt-5.4-mini
# A limit on what one run can spend.
budget:
  tokens: 5000000
