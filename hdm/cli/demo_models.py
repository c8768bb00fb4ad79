"""The two models of `hdm demo`, and their scores."""

import time
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from hdm.cli.arrays.labels import labels_of
from hdm.cli.arrays.scoring import cost_in_words, measure
from hdm.cli.common import check_output, is_model
from hdm.cli.output import show, table
from hdm.estimators.dhm import DHMClassifier
from hdm.progress import activity
from hdm_data import Dataset, mnist_sample, read

# The paper's tree, with a recipe for few samples and little time. At this rate some seeds collapse without `balance`.
_RECIPE = {"batch_size": 100, "learning_rate": 4e-3, "balance": 0.02, "schedule": "cosine", "shift": 1}
_COUNTED = 64  # digits whose multiplications in that tree are averaged; all its paths cost the same


def _digits() -> tuple[Dataset, Dataset]:
    return read([mnist_sample.FOLDER], "train"), read([mnist_sample.FOLDER], "test")


def _settings(options: Namespace) -> dict[str, Any]:
    settings = {"epochs": options.epochs, "random_state": options.seed, "verbose": not options.quiet}
    return settings | {"n_jobs": options.threads, "backend": options.backend, "distributed": options.distributed}


def scored_default(options: Namespace) -> dict[str, Any]:
    train, test = _digits()
    return measure(DHMClassifier(**_settings(options)).fit(train.samples, labels_of(train)), test)


def compare(options: Namespace, scores_of_default: Callable[[], dict[str, Any]]) -> None:
    """Train and score the paper's tree, and show it beside the default."""
    if options.out:
        check_output(options.out, is_earlier=is_model)
    train, test = _digits()
    start = time.perf_counter()
    model = DHMClassifier("separated", **_RECIPE, **_settings(options)).fit(train.samples, labels_of(train))
    seconds = time.perf_counter() - start
    with activity("Scoring", not options.quiet):
        every, one = (measure(model.set_params(prune=prune), test, _COUNTED) for prune in (0.0, 0.5))
    with activity("Training our default", not options.quiet):
        ours = scores_of_default()
    if options.out:
        model.save(options.out)

    results = {"all paths": every, "one path": one, "our default": ours}
    rows = [[name, f"{result['accuracy']:.2%}", *cost_in_words(result).values()] for name, result in results.items()]
    has_exits = ours["multiplications"] < ours["max_multiplications"]
    text = (
        f"The paper's tree of 127 small CNNs, trained on {len(train.samples):,} digits in {seconds:.0f} s "
        f"and tested on {one['n_samples']:,} others:\n\n"
        f"{table([['', 'accuracy', *cost_in_words(one)], *rows])}\n\n"
        f"One path takes 1/{every['multiplications'] / one['multiplications']:.0f} of the multiplications "
        f"and 1/{every['seconds'] / one['seconds']:.0f} of the time.\n"
        f"Our default {'lets easy digits leave early' if has_exits else 'is one small network here'}, "
        f"and takes {ours['multiplications'] / one['multiplications']:.0%} of one path's multiplications.\n"
        f"Digits: {mnist_sample.CREDIT}."
    )
    figures = {"training_seconds": seconds, "one_path": one, "all_paths": every, "default": ours, "file": options.out}
    show(options.json, one | figures, text)
