# A simulator's second stage, for `train sft`: loss on the observations alone. Give the first
# stage's folder as --model.
# It needs many GPUs, and is untested. The rates and lengths are our own starting values.
train:
  epochs: 2
  learning_rate: 5.0e-6
  batch_size: 8
  max_length: 131072
  options: {lr_scheduler_type: cosine, warmup_steps: 50}
