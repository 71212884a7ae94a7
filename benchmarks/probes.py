"""What the probes of `verify` add to a forward pass of each tiny model, the worst case.

    python benchmarks/probes.py

One process holds each model twice, imported without probes and with them. The two take turns,
and the figure is the median ratio of their CPU times.
"""

import importlib
import statistics
import sys
import time
from pathlib import Path

import torch

from annolint.discovery import discover
from annolint.runtime import inject
from annolint.settings import SettingsFinder
from annolint.verify import api, launch

ROOT = Path(__file__).resolve().parents[1]
ROUNDS = 300
BATCH, LENGTH = 2, 19


def forward_passes():
    for name in [name for name in sys.modules if name.startswith("model_src")]:
        del sys.modules[name]
    registry = importlib.import_module("model_src.registry")
    passes = {}
    for name in registry.MODELS:
        spec = registry.find_model(name)
        torch.manual_seed(0)
        model = spec.build(spec.preset("tiny")).eval()
        ids = torch.randint(model.config.vocab_size, (BATCH, LENGTH))
        passes[name] = lambda spec=spec, model=model, ids=ids: spec.logits(model, ids)
    return passes


def cpu_time(function):
    start = time.process_time()
    function()
    return time.process_time() - start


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
            times = [(cpu_time(plain[name]), cpu_time(probed[name])) for _ in range(ROUNDS)]
            without, with_probes = (
                statistics.median(side) * 1000 for side in zip(*times, strict=True)
            )
            ratio = statistics.median(second / first for first, second in times)
            print(f"{name:12} {without:6.2f} ms, with probes {with_probes:6.2f} ms: {ratio:.2f}x")
        injection.finish()


if __name__ == "__main__":
    main()
