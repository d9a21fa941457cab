"""The command in a process of its own, forked from one that has imported torch already."""

import multiprocessing
import os
import sys
import tempfile
from types import SimpleNamespace

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["torch._dynamo", "lmresearch.training", "lmresearch.cli.training"])


def _main(arguments, environment, folder, output):
    from lmresearch.cli import main

    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    for stream in 1, 2:
        os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), stream)
    sys.argv = ["lmresearch", *arguments]
    main()


def run_side_by_side(folder, arguments, environments):
    """One process for each set of further variables; returns their statuses and output."""
    with tempfile.NamedTemporaryFile("r") as output:
        processes = [
            CONTEXT.Process(target=_main, args=[arguments, os.environ | more, folder, output.name])
            for more in environments
        ]
        for process in processes:
            process.start()
        for process in processes:
            process.join(100)
            process.kill()
        return SimpleNamespace(statuses=[p.exitcode for p in processes], output=output.read())
