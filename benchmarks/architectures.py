"""Runs tiny transformers models from copies of their files: `architectures.py FOLDER SIZE [MODE]`.

The copies take the place of the installed modules, for this process only.
"""

from __future__ import annotations

import importlib.util
import sys
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers


class Sizes(NamedTuple):
    batch: int
    length: int
    heads: int
    key_heads: int
    head: int
    inner: int
    vocabulary: int
    experts: int
    chosen: int
    expert_inner: int
    rank: int
    positions: int


# The first is full of coincidences, as a quick first run tends to be.
SIZES = [
    Sizes(1, 8, 4, 4, 8, 64, 64, 4, 2, 32, 16, 64),
    Sizes(3, 11, 6, 2, 12, 52, 97, 6, 3, 22, 10, 80),
    Sizes(2, 5, 9, 3, 16, 76, 131, 10, 4, 26, 14, 48),
    Sizes(4, 13, 10, 5, 24, 68, 113, 8, 5, 38, 18, 56),
]


def settings(sizes: Sizes, has_own_head_size: bool) -> dict[str, Any]:
    width = sizes.heads * sizes.head
    groups = {
        "hidden_size d_model n_embd dim embedding_size word_embed_proj_dim": width,
        "num_attention_heads n_head n_heads num_heads": sizes.heads,
        "encoder_attention_heads decoder_attention_heads": sizes.heads,
        "num_key_value_heads num_kv_heads": sizes.key_heads,
        "head_dim d_kv": sizes.head + 8 * has_own_head_size,
        "intermediate_size n_inner ffn_dim d_ff hidden_dim": sizes.inner,
        "encoder_ffn_dim decoder_ffn_dim": sizes.inner,
        "num_hidden_layers n_layer n_layers num_layers num_decoder_layers": 2,
        "encoder_layers decoder_layers": 2,
        "vocab_size": sizes.vocabulary,
        "max_position_embeddings n_positions": sizes.positions,
        "num_experts num_local_experts n_routed_experts": sizes.experts,
        "num_experts_per_tok": sizes.chosen,
        "moe_intermediate_size": sizes.expert_inner,
        "shared_expert_intermediate_size": sizes.expert_inner + sizes.rank,
        "n_group topk_group first_k_dense_replace": 1,
        "kv_lora_rank": sizes.rank,
        "q_lora_rank": sizes.rank + sizes.head,
        "qk_nope_head_dim": sizes.head,
        "qk_rope_head_dim rotary_dim": sizes.head // 2,
        "v_head_dim": sizes.head + sizes.batch - 1,
        "patch_size": sizes.chosen,
        "image_size": sizes.chosen * sizes.length,
        "pad_token_id bos_token_id decoder_start_token_id": 0,
        "eos_token_id": 2,
    }
    return {name: value for names, value in groups.items() for name in names.split()}


def build(name: str, sizes: Sizes) -> Any:
    kind = transformers.CONFIG_MAPPING[name]
    wanted = settings(sizes, has_own_head_size=sizes is not SIZES[0])
    given = {key: value for key, value in wanted.items() if key in kind.__dataclass_fields__}
    if "kv_lora_rank" in given:
        given["num_key_value_heads"] = sizes.heads
        given.pop("head_dim", None)
    config = kind(**given)
    config.decoder_start_token_id = 0
    tasks = ("Seq2SeqLM", "MaskedLM", "CausalLM", "ImageClassification")
    auto = next(
        auto
        for task in tasks
        if kind in (auto := getattr(transformers, f"AutoModelFor{task}"))._model_mapping
    )
    options = {"attn_implementation": "eager", "experts_implementation": "eager"}
    return auto.from_config(config, **options).eval()


def run(model: Any, sizes: Sizes, mode: str) -> None:
    batch, length = sizes.batch, sizes.length
    if mode == "bfloat16":
        model.to(torch.bfloat16)
    if model.main_input_name == "pixel_values":
        side = sizes.chosen * length
        model(torch.randn(batch, 3, side, side, dtype=model.dtype))
        return
    tokens = torch.randint(3, sizes.vocabulary, (batch, length))
    inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
    if mode == "generate" and model.can_generate():
        model.generate(**inputs, max_new_tokens=3, min_new_tokens=3, do_sample=False)
    elif model.config.is_encoder_decoder:
        model(**inputs, decoder_input_ids=tokens[:, : length - batch + 1])
    else:
        model(**inputs)


def main(folder: str, size: str, mode: str = "forward") -> None:
    transformers.logging.set_verbosity_error()
    for path in sorted(Path(folder).glob("modeling_*.py")):
        name = path.stem.removeprefix("modeling_")
        module = f"transformers.models.{name}.{path.stem}"
        spec = importlib.util.spec_from_file_location(module, path)
        assert spec and spec.loader
        sys.modules[module] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[module])
        torch.manual_seed(int(size))
        with torch.no_grad():
            run(build(name, SIZES[int(size)]), SIZES[int(size)], mode)


if __name__ == "__main__":
    main(*sys.argv[1:])
