# Qwen-AgentWorld as simulator, served by vLLM with the settings in vllm/agentworld.yaml.
# The sampling is its authors'. The actor is yours: set ACTOR_MODEL and ACTOR_BASE_URL.
simulator:
  model: Qwen/Qwen-AgentWorld-35B-A3B
  base_url: http://localhost:8002/v1
  temperature: 0.6
  max_tokens: 32768
  timeout_sec: 1200
  extra_body: {top_p: 0.95, top_k: 20}
