# A simulator's third stage, for `train grpo`. Give the second stage's folder as --model, and name
# a strong model as `grader`.
# It needs many GPUs, and is untested. The rates and lengths are our own starting values.
train:
  learning_rate: 1.0e-6
  batch_size: 16
  group_size: 8
  max_new_tokens: 32768
  max_length: 131072
