# A simulator's first stage, for `train sft`: continued pre-training on every token of world rows.
# It needs many GPUs, and is untested. The rates and lengths are our own starting values.
train:
  model: Qwen/Qwen3.5-35B-A3B
  loss: all
  learning_rate: 2.0e-5
  batch_size: 16
  max_length: 131072
  options: {lr_scheduler_type: cosine, warmup_steps: 100}
