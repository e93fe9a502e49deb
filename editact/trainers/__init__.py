"""Training: supervised fine-tuning, GRPO, and fitting the learned judge."""
