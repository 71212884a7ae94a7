# NanoWhale's training settings, for DeepSeek-V4 at NanoWhale's sizes: 110,369,589 parameters.
# It needs a GPU and the Hugging Face Hub. docs/training.md explains each key.
format: 1
seed: 0

model:
  name: deepseek-v4
  preset: nanowhale
  config:
    vocab_size: 129280

tokenizer:
  name: deepseek-ai/DeepSeek-V4-Flash
  marks:
    end: <｜end▁of▁sentence｜>
    system: <｜begin▁of▁sentence｜>
    user: <｜User｜>
    assistant: <｜Assistant｜>

pretrain:
  data:
    path: HuggingFaceFW/fineweb-edu
    name: sample-10BT
    max_rows: 400000  # the run sees 5000 x 32 x 2048 = 328M tokens
  steps: 5000
  sequence_length: 2048
  batch_size: 32
  micro_batch_size: 8  # lower it if memory runs out; the gradient stays the same
  learning_rate: 6e-4
  warmup: 0.03
  beta1: 0.9
  beta2: 0.95
  weight_decay: 0.1
  clip: 1.0
  precision: bf16
  gradient_checkpointing: true

sft:
  data:
    path: HuggingFaceTB/smol-smoltalk
    max_rows: 100000  # the run sees 3000 x 16 = 48,000 conversations
  steps: 3000
  sequence_length: 2048
  batch_size: 16
  micro_batch_size: 4
  learning_rate: 2e-5
  warmup: 0.05
  weight_decay: 0.01
  clip: 1.0
  precision: fp32
  gradient_checkpointing: true
