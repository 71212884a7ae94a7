"""Pre-training, fine-tuning, evaluation and chat for the causal models."""
