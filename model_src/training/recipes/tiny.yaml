# A DeepSeek-V3 that trains on a laptop's CPU in a minute. Give it data with --data.
# `python -m model_src demo` runs it on this project's own notes.
format: 1
seed: 0

model:
  name: deepseek-v3
  preset: tiny
  config:
    hidden_size: 96
    num_hidden_layers: 2
    intermediate_size: 192
    num_attention_heads: 4
    n_routed_experts: 8
    n_shared_experts: 1
    moe_intermediate_size: 64
    num_experts_per_tok: 2
    n_group: 2
    topk_group: 1
    num_nextn_predict_layers: 0
    rope_factor: 1.0

tokenizer:
  vocab_size: 1024

pretrain:
  data:
    path: texts.jsonl
  steps: 200
  sequence_length: 96
  batch_size: 12
  micro_batch_size: 12
  learning_rate: 4e-3
  warmup: 0.1
  final_ratio: 0.1
  eval_every: 20
  save_every: 100

sft:
  data:
    path: conversations.jsonl
  steps: 400
  sequence_length: 96
  batch_size: 16
  micro_batch_size: 16
  learning_rate: 4e-3
  warmup: 0.05
  weight_decay: 0.01
  eval_every: 40
  save_every: 200
