"""hdm demo"""

import time
from argparse import Namespace

from hdm.cli.arrays.labels import labels_of
from hdm.cli.arrays.scoring import describe, measure
from hdm.cli.output import show, table
from hdm.estimators.dhm import DHMClassifier
from hdm.progress import activity
from hdm_data import mnist_sample, read
from hdm_data.files import check_writable

# The paper's tree, with a recipe for few samples and little time. At this rate some seeds collapse without `balance`.
_RECIPE = {"batch_size": 100, "learning_rate": 4e-3, "balance": 0.02, "schedule": "cosine", "shift": 1}


def run(options: Namespace) -> None:
    if options.out:
        check_writable(options.out)
    train, test = read([mnist_sample.FOLDER], "train"), read([mnist_sample.FOLDER], "test")
    model = DHMClassifier("separated", epochs=options.epochs, random_state=options.seed, verbose=not options.quiet)
    model.set_params(n_jobs=options.threads, backend=options.backend, distributed=options.distributed, **_RECIPE)
    start = time.perf_counter()
    model.fit(train.samples, labels_of(train))
    seconds = time.perf_counter() - start
    with activity("Scoring", not options.quiet):
        every, one = (measure(model.set_params(prune=prune), test) for prune in (0.0, 0.5))
    if options.out:
        model.save(options.out)

    rows = [["", *describe(one)], ["all paths", *describe(every).values()], ["one path", *describe(one).values()]]
    text = (
        f"A tree of 127 small CNNs, trained on {len(train.samples):,} digits in {seconds:.0f} s "
        f"and tested on {one['n_samples']:,} others:\n\n"
        f"{table(rows)}\n\n"
        f"One path takes 1/{every['multiplications'] / one['multiplications']:.0f} of the multiplications "
        f"and 1/{every['seconds'] / one['seconds']:.0f} of the time.\n"
        f"Digits: {mnist_sample.CREDIT}."
    )
    show(
        options.json,
        one | {"training_seconds": seconds, "one_path": one, "all_paths": every, "file": options.out},
        text,
    )
