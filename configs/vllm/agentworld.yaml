# vllm serve --config configs/vllm/agentworld.yaml
model: Qwen/Qwen-AgentWorld-35B-A3B
host: 127.0.0.1
port: 8002
# 35B weights in bf16 are about 70 GB before any cache. Set this to the number of GPUs.
tensor-parallel-size: 2
max-model-len: 262144
language-model-only: true
reasoning-parser: qwen3
enable-prefix-caching: true
enable-prompt-tokens-details: true
