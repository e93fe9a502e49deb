# BrowseComp, with the AEWM authors' settings. They are for Qwen3.5 on vLLM or SGLang.
domain: search
actor:
  temperature: 1.0
  timeout_sec: 1200
  max_tokens: 65500
  context_tokens: 250000
  extra_body: &sampling {top_p: 0.95, presence_penalty: 1.5, top_k: 20, min_p: 0, repetition_penalty: 1.0}
world_model: {timeout_sec: 1200, temperature: 1.0, extra_body: *sampling}
reader: {temperature: 0, max_tokens: 8192, extra_body: {}}
search:
  engine: {kind: serpapi, retries: 2}
  pages: {kind: jina, retries: 2}
budget: {steps: 600}
