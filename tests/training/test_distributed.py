"""Two CPU processes on loopback against one. Run as a script, this file is each process."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from model_src.__main__ import main
from model_src.layers.routing import BalancedRouter
from model_src.training import step

SHORT = "--set pretrain.sequence_length=4"
JOBS = {
    # Rows so short that a process misses experts. Five rows split two and three.
    "short": f"pretrain recipe.yaml {SHORT}",
    # Answers of 2 to 26 tokens, so the processes hold very different shares of the loss.
    "tuned": "sft recipe.yaml --from {base} --set sft.gradient_checkpointing=true",
    "v4": "pretrain recipe.yaml --set model.name=deepseek-v4 --set model.config={{}}",
}


def arguments(name, base, out):
    words = [*(word.format(base=base) for word in JOBS[name].split()), "--out", out]
    # Under torchrun no GPU is visible, and the command has to notice that by itself.
    return words if "RANK" in os.environ else [*words, "--cpu"]


def work(base):
    """Run every job, and write down what this process alone saw."""
    seen = {}
    update, count = BalancedRouter.update_bias, step.Stepper.losses

    def update_bias(router, speed):
        log["loads"].append(router.load.tolist())
        update(router, speed)
        log["biases"].append(router.e_score_correction_bias.tolist())

    def losses(stepper, model, rows):
        log["targets"] += step.count_targets(rows)
        return count(stepper, model, rows)

    BalancedRouter.update_bias, step.Stepper.losses = update_bias, losses
    for name in JOBS:
        log = seen[name] = {"loads": [], "biases": [], "targets": 0}
        assert main(arguments(name, base, f"two-{name}")) == 0
    seen["refused"] = main(arguments("short", base, "two-short"))
    Path(f"rank{os.environ['RANK']}.json").write_text(json.dumps(seen))


def assert_same_run(one, two):
    one, two = Path(one, "step-000006"), Path(two, "step-000006")
    histories = [json.loads((run / "progress.json").read_text())["history"] for run in (one, two)]
    assert_close(*histories, rtol=1e-5, atol=0)
    weights = [load_file(run / "model.safetensors") for run in (one, two)]
    assert_close(*weights, atol=1e-4, rtol=0)


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_train_as_one_does(project, trained, environment):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    result = subprocess.run(
        [*torchrun, __file__, trained / "base"],
        env=environment | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("on 2 x cpu") == len(JOBS)
    first, second = (json.loads(Path(f"rank{rank}.json").read_text()) for rank in (0, 1))

    for name in JOBS:
        assert main(arguments(name, trained / "base", f"one-{name}")) == 0
        assert_same_run(f"one-{name}", f"two-{name}")
        assert first[name]["biases"] == second[name]["biases"]
        assert any(first[name]["biases"][-1])
    loads = torch.tensor([first["short"]["loads"], second["short"]["loads"]])
    assert ((loads[0] == 0) & (loads[1] > 0)).any(), "no expert was missed by one process alone"
    assert second["tuned"]["targets"] > 1.2 * first["tuned"]["targets"]
    assert first["refused"] == second["refused"] == 2

    # One process goes on from where two stopped.
    Path("two-short/step-000006").rename("finished")
    assert main([*arguments("short", None, "two-short"), "--resume"]) == 0
    assert_same_run("one-short", "two-short")


if __name__ == "__main__":
    work(sys.argv[1])
