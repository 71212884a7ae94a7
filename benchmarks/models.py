"""Our models beside transformers, with the same weights: `python -m benchmarks.models`.

The baseline is transformers' fastest attention and expert kernel for each measurement.
"""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers

from model_src.commands import options
from model_src.registry import find_model

# name: settings for transformers' config. The model's spec converts them, and the weights.
CASES: dict[str, dict[str, Any]] = {
    "deepseek-v3": {
        "vocab_size": 8000,
        "intermediate_size": 1536,
        "num_hidden_layers": 4,
        "first_k_dense_replace": 1,
        "num_attention_heads": 8,
        "num_key_value_heads": 8,
        "q_lora_rank": 192,
        "kv_lora_rank": 256,
        "qk_nope_head_dim": 64,
        "qk_rope_head_dim": 32,
        "v_head_dim": 64,
        "n_routed_experts": 32,
        "moe_intermediate_size": 128,
        "num_experts_per_tok": 4,
    },
    "deepseek-v4": {
        "vocab_size": 8000,
        "num_hidden_layers": 4,
        "compress_ratios": [0, 4, 128, 4],
        "num_hash_layers": 1,
        "num_attention_heads": 8,
        "head_dim": 128,
        "qk_rope_head_dim": 32,
        "q_lora_rank": 192,
        "o_groups": 2,
        "o_lora_rank": 128,
        "index_n_heads": 16,
        "index_head_dim": 64,
        "index_topk": 128,
        "n_routed_experts": 32,
        "moe_intermediate_size": 128,
        "num_experts_per_tok": 4,
    },
}
STEPS = 16

# Runs token ids on top of a cache (None at first); returns logits and the cache.
Step = Callable[[torch.Tensor, Any], tuple[torch.Tensor, Any]]


def our_step(model: Any, ids: torch.Tensor, cache: Any) -> tuple[torch.Tensor, Any]:
    cache = cache or model.new_cache()
    return model(ids, cache=cache, last_only=True).logits, cache


def their_step(
    model: Any, attention: str, experts: str, ids: torch.Tensor, cache: Any
) -> tuple[torch.Tensor, Any]:
    if cache is None:
        model.set_attn_implementation(attention)
        model.set_experts_implementation(experts)
    output = model(ids, cache=cache, use_cache=True, logits_to_keep=1)
    return output.logits, output.cache


def contenders(name: str, width: int, device: str, dtype: torch.dtype) -> dict[str, Step]:
    sizes = CASES[name] | {"hidden_size": width}
    config = transformers.AutoConfig.for_model(name.replace("-", "_"), **sizes)
    theirs = transformers.AutoModelForCausalLM.from_config(config)
    spec = find_model(name)
    assert spec.from_transformers is not None
    our_config, weights = spec.from_transformers(config.to_dict(), theirs.state_dict())
    ours = spec.build(our_config)
    ours.load_state_dict(weights)
    steps: dict[str, Step] = {"ours": partial(our_step, ours.to(device, dtype).eval())}
    theirs.to(device, dtype).eval()
    attentions = ["eager", "sdpa"] if theirs._supports_sdpa else ["eager"]
    for attention, experts in itertools.product(attentions, ["eager", "grouped_mm"]):
        steps[f"{attention}+{experts}"] = partial(their_step, theirs, attention, experts)
    return steps


def clock(device: torch.device) -> float:
    if device.type == "cpu":
        return time.process_time()
    torch.accelerator.synchronize()
    return time.perf_counter()


@torch.no_grad()
def measure(step: Step, ids: torch.Tensor) -> tuple[dict[str, float], torch.Tensor]:
    """Seconds for the prefill and for one decoded token, and the last logits."""
    start = clock(ids.device)
    logits, cache = step(ids[:, :-STEPS], None)
    prefilled = clock(ids.device)
    for token in ids[:, -STEPS:].split(1, dim=1):
        logits, cache = step(token, cache)
    decode = (clock(ids.device) - prefilled) / STEPS
    return {"prefill": prefilled - start, "decode": decode}, logits.float()


def compare(name: str, args: argparse.Namespace) -> None:
    steps = contenders(name, args.hidden_size, args.device, options.DTYPES[args.dtype])
    ids = torch.randint(CASES[name]["vocab_size"], (1, args.context + STEPS), device=args.device)
    warm = {label: measure(step, ids)[1] for label, step in steps.items()}
    error = (warm["ours"] - warm["eager+eager"]).abs().max()
    print(f"{name}, context {args.context}, {args.device}, {args.dtype}: logits within {error:.1e}")
    rounds = [
        {label: measure(step, ids)[0] for label, step in steps.items()} for _ in range(args.rounds)
    ]
    for phase in ("prefill", "decode"):
        seconds = {label: statistics.median(r[label][phase] for r in rounds) for label in steps}
        ours = seconds.pop("ours")
        label, best = min(seconds.items(), key=lambda item: item[1])
        print(
            f"  {phase:<8} ours {ours * 1e3:8.2f} ms   transformers {best * 1e3:8.2f} ms"
            f"   {best / ours:5.2f}x   ({label})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=CASES, help="default: all")
    parser.add_argument("--context", type=options.positive, default=2048)
    parser.add_argument("--hidden-size", type=options.positive, default=512)
    parser.add_argument("--rounds", type=options.positive, default=5)
    parser.add_argument("--device", type=options.device, default="cpu")
    parser.add_argument("--dtype", choices=options.DTYPES, default="float32")
    args = parser.parse_args()
    torch.manual_seed(0)
    # CPU time counts every thread, so it is only fair with one.
    torch.set_num_threads(1)
    for name in [args.model] if args.model else CASES:
        compare(name, args)


if __name__ == "__main__":
    main()
