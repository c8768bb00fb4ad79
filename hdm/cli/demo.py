"""hdm demo: the paper's tree and our default train side by side, each in a process with half of the cores.

This module imports little, so that both processes start at once. `demo_models` has the models and their scores.
"""

from argparse import Namespace
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor

from hdm.backends import count_threads
from hdm.cli.importing import imported
from hdm.training.mpi import launched


def run(options: Namespace) -> None:
    """Train and score both models: side by side, unless there is one core or the user chose threads, a GPU or MPI."""
    cores = count_threads(None)
    if options.threads or launched() > 1 or options.backend == "cuda" or cores == 1:
        imported("demo_models").compare(options, lambda: _default(options))
        return
    halved = Namespace(**vars(options) | {"threads": cores // 2})
    worker = ProcessPoolExecutor(1)
    try:
        default = worker.submit(_default, Namespace(**vars(halved) | {"quiet": True}))
        imported("demo_models").compare(halved, default.result)
    finally:
        worker.shutdown(kill_workers=True)


def _default(options: Namespace) -> Any:
    return imported("demo_models").scored_default(options)
