"""What the probes of `verify` add to a forward pass of each tiny model, the worst case.

    python benchmarks/probes.py

One process holds each model twice, imported without probes and with them. The two take turns,
and the figure is the median ratio of their CPU times. Sizes that a probe has not seen before
cost more, and get lines of their own: a new length at each pass, and the steps of cached decoding.
"""

import importlib
import statistics
import sys
import time
from functools import partial
from pathlib import Path

import torch

from annolint.discovery import discover
from annolint.runtime import inject
from annolint.settings import SettingsFinder
from annolint.verify import api, launch

ROOT = Path(__file__).resolve().parents[1]
ROUNDS = 300
BATCH, LENGTH, VOCABULARY = 2, 19, 50
NEW_LENGTHS = range(20, 50)
DECODING_STEPS = 100


def tiny_models():
    for name in [name for name in sys.modules if name.startswith("model_src")]:
        del sys.modules[name]
    registry = importlib.import_module("model_src.registry")
    models = {}
    for name in registry.MODELS:
        spec = registry.find_model(name)
        torch.manual_seed(0)
        model = spec.build(spec.preset("tiny")).eval()
        models[name] = model, partial(spec.logits, model)
    return models


def decoder(model):
    """Takes the next tokens, with a prompt already in its cache."""
    prompt = torch.randint(VOCABULARY, (BATCH, LENGTH), generator=torch.Generator())
    model = model.given(prompt) if hasattr(model, "given") else model
    step = partial(model, cache=model.new_cache(), last_only=True)
    step(prompt)
    return step


def cpu_time(forward, ids):
    start = time.process_time()
    forward(ids)
    return time.process_time() - start


def compare(label, plain, probed, lengths):
    inputs = [torch.randint(VOCABULARY, (BATCH, length)) for length in lengths]
    times = [(cpu_time(plain, ids), cpu_time(probed, ids)) for ids in inputs]
    without, with_probes = (statistics.median(side) * 1000 for side in zip(*times, strict=True))
    ratio = statistics.median(second / first for first, second in times)
    print(f"{label:28} {without:6.2f} ms, with probes {with_probes:6.2f} ms: {ratio:.2f}x")


def main():
    sys.path.insert(0, str(ROOT))
    torch.set_num_threads(1)
    plain = tiny_models()
    finder = SettingsFinder()
    plans, _ = api.plan_files(discover([str(ROOT / "model_src")], finder), finder)
    documents = [plan.document for plan in plans]
    with launch.written_plan(documents, [api.judge_for(plans)]) as path, torch.no_grad():
        injection = inject.start(path)
        probed = tiny_models()
        for name in plain:
            models, passes = zip(plain[name], probed[name], strict=True)
            compare(name, *passes, [LENGTH] * ROUNDS)
            compare(f"{name}, a new length", *passes, NEW_LENGTHS)
            compare(f"{name}, decoding", *map(decoder, models), [1] * DECODING_STEPS)
        injection.finish()


if __name__ == "__main__":
    main()
