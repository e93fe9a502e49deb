# The published AEWM checkpoint as world model, served by vLLM with the settings in vllm/aewm.yaml.
# The actor is yours: set ACTOR_MODEL and ACTOR_BASE_URL, or extend this file.
world_model:
  model: RUC-AIBOX/AEWM
  base_url: http://localhost:8001/v1
  timeout_sec: 1200
  context_tokens: 262144
profile: aewm
# The checkpoint was trained with its authors' prompts. Point this at a checkout of
# RUCAIBox/Agent-Editing-World-Model:
# prompts: ~/Agent-Editing-World-Model
