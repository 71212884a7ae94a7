"""What the probes of `verify` add to a forward pass of each tiny model, the worst case.

    python benchmarks/probes.py

One process holds each model twice, imported without probes and with them. The two take turns,
and the figure is the median ratio of their CPU times. Sizes that a probe has not seen before
cost more, and get a line of their own.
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


def forward_passes():
    for name in [name for name in sys.modules if name.startswith("model_src")]:
        del sys.modules[name]
    registry = importlib.import_module("model_src.registry")
    passes = {}
    for name in registry.MODELS:
        spec = registry.find_model(name)
        torch.manual_seed(0)
        model = spec.build(spec.preset("tiny")).eval()
        passes[name] = partial(spec.logits, model)
    return passes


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
    plain = forward_passes()
    finder = SettingsFinder()
    plans, _ = api.plan_files(discover([str(ROOT / "model_src")], finder), finder)
    documents = [plan.document for plan in plans]
    with launch.written_plan(documents, [api.judge_for(plans)]) as path, torch.no_grad():
        injection = inject.start(path)
        probed = forward_passes()
        for name in plain:
            compare(name, plain[name], probed[name], [LENGTH] * ROUNDS)
            compare(f"{name}, a new length", plain[name], probed[name], NEW_LENGTHS)
        injection.finish()


if __name__ == "__main__":
    main()
