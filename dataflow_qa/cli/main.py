"""The entry point: finds the subcommand, and turns errors into one line and an exit status."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from dataflow_qa import __version__
from dataflow_qa.errors import DataflowError, Rejected, RowError, UsageError

_COMMANDS = {
    "run": "turn documents into checked pairs",
    "status": "show what a run did, and what it changed",
    "review": "accept, edit and reject pairs on a local page",
    "export": "write the reviewed pairs in a training or evaluation format",
    "search": "find the pairs nearest to a question",
    "eval": "measure a model, or retrieval, on the pairs",
    "train": "fine-tune a small model on the pairs",
    "operators": "list the operators and their keys",
    "init": "write a pipeline class and an operator to start from",
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="dataflow-qa", description="Documents in, checked question-answer data out.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        if arguments[:1] == [name]:  # only the command that runs is imported
            module = import_module(f"dataflow_qa.cli.{name}")
            command.description = module.__doc__
            module.add_arguments(command)
    args = parser.parse_args(arguments)
    _set_up_output()
    try:
        return int(module.main(args))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (DataflowError, RowError, Rejected, OSError) as error:
        print(f"dataflow-qa: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1


def console_main() -> None:
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        print("\ndataflow-qa: interrupted. What was done is kept.", file=sys.stderr, flush=True)
        sys.stdout.flush()
        os._exit(1)  # a normal exit would wait for threads that are deep in a model


def _set_up_output() -> None:
    logging.basicConfig(format="%(message)s")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a GBK or ASCII console cannot show every character
