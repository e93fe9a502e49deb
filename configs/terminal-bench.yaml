# Terminal-Bench 2.0, with the AEWM authors' settings. They are for Qwen3.5 on vLLM or SGLang.
domain: terminal
actor:
  temperature: 1.0
  timeout_sec: 1200
  max_tokens: 32768
  extra_body: {top_p: 0.95, presence_penalty: 1.5, top_k: 20, min_p: 0, repetition_penalty: 1.0}
world_model: {timeout_sec: 1200, temperature: 1.0, extra_body: {}}
revise_to_finish: true
budget: {steps: 10000, task_seconds: 10800}
sandbox: {network: true, timeout_sec: 1800}
