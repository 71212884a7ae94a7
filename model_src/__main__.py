"""`python -m model_src COMMAND`: inspect and run the bundled models."""

import argparse
import importlib
import io
import sys

from model_src.errors import ModelError

# name: (module with `add_arguments(parser)` and `run(args)`, the extra it needs, help)
COMMANDS = {
    "params": ("model_src.commands.params", "model", "count a model's parameters, by part"),
    "forward": ("model_src.commands.forward", "model", "run one forward pass on random tokens"),
    "exercise": ("model_src.commands.exercise", "model", "run every code path, for verify"),
    "pretrain": ("model_src.commands.pretrain", "train", "train a causal model on text"),
    "sft": ("model_src.commands.sft", "train", "fine-tune a checkpoint on conversations"),
    "eval": ("model_src.commands.evaluate", "train", "smoke check, perplexity and samples"),
    "chat": ("model_src.commands.chat", "train", "talk to a fine-tuned checkpoint"),
    "demo": ("model_src.commands.demo", "train", "all four on a tiny model, offline"),
}
PROGRAM = "python -m model_src"


def main(argv: list[str] | None = None) -> int:
    """Run one subcommand and return the exit code."""
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog=PROGRAM, description="Run the annotated models.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (_, _, summary) in COMMANDS.items():
        subparsers.add_parser(name, help=summary, description=summary)
    # Only the chosen command is imported, so that --help works without torch.
    name = parser.parse_args(argv[:1]).command
    module, extra, _ = COMMANDS[name]
    # A model can write any character, and a pipe on Windows is not UTF-8.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command = importlib.import_module(module)
        command.add_arguments(subparsers.choices[name])
        command.run(parser.parse_args(argv))
    except ModuleNotFoundError as error:
        message = f"{error.name} is not installed. In a clone, run: pip install '.[{extra}]'"
    except (ModelError, OSError) as error:
        message = str(error)
    except KeyboardInterrupt:
        return 130
    else:
        return 0
    print(f"{PROGRAM} {name}: error: {message}", file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main())
