"""`eval`: a smoke check, perplexity and sample completions."""

import argparse

from model_src.commands import options
from model_src.commands.chat import add_sampling_arguments, load, show
from model_src.layers.config import require
from model_src.training import evaluation
from model_src.training.batches import count_targets
from model_src.training.chat import Conversation, Sampling, complete
from model_src.training.checkpoints import Snapshot
from model_src.training.recipe import Data
from model_src.training.step import Stepper

SAMPLES = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_sampling_arguments(parser)
    parser.set_defaults(max_new_tokens=48)
    parser.add_argument("--data", help="a file, folder or Hub name; default: the held-out rows")
    parser.add_argument("--name", help="the configuration of --data")
    parser.add_argument("--split", default="train", help="the split of --data (train)")
    parser.add_argument("--column", help="the column of --data that holds texts or messages")
    parser.add_argument(
        "--rows", type=options.positive, default=256, help="score at most this many of --data (256)"
    )
    parser.add_argument(
        "--prompt", action="append", help="may repeat; default: openings of the scored rows"
    )


def run(args: argparse.Namespace) -> None:
    require(args.data != "", "--data is empty")
    checkpoint, snapshot, sampling = load(args)
    if args.data is None:
        rows = evaluation.held_out_rows(checkpoint, snapshot)
    else:
        data = Data(path=args.data, name=args.name, split=args.split, column=args.column)
        rows = evaluation.rows_from(data, snapshot, min(args.rows, 2**62))
    print(f"{checkpoint}: {snapshot.name} after {snapshot.progress.stage}")
    evaluation.smoke_check(snapshot)
    print("smoke check passed: logits are finite, and cached decoding matches the full pass")
    if rows is None:
        print("no perplexity: the run's tokens/ is not beside this checkpoint; give --data")
    else:
        # About 4,096 tokens a pass, as the logits of more may not fit in memory.
        batch = max(1, 4096 // snapshot.progress.sequence_length)
        loss = Stepper(snapshot.model, batch).evaluate(rows)
        print(
            f"loss {loss:.4f}, perplexity {evaluation.perplexity(loss):.2f}, over "
            f"{count_targets(rows):,} tokens in {len(rows):,} rows of {args.data or 'held-out data'}"
        )
    for prompt in args.prompt or ():
        _sample(snapshot, prompt, sampling)
    for row in [] if args.prompt or rows is None else rows[:SAMPLES]:
        ids = evaluation.opening(row, snapshot.codec)
        print(f"\n> {''.join(snapshot.codec.decode(ids))}")
        show(complete(snapshot, ids, sampling))


def _sample(snapshot: Snapshot, prompt: str, sampling: Sampling) -> None:
    codec = snapshot.codec
    ids = codec.encode([prompt])[0] or [codec.end]
    print(f"\n> {prompt}")
    if snapshot.progress.stage == "sft":
        show(Conversation(snapshot, sampling).reply(prompt))
    else:
        show(complete(snapshot, ids, sampling))
