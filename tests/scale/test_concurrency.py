import json
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import hdm
import programs
from drawn import bars

PATH = Path(__file__).parents[1] / "store" / "format_1" / "connected.h5"
IMAGES = bars(400)[0]


def answers(model):
    return np.concatenate([model.predict_proba(IMAGES), *(model.predict_proba(image[None]) for image in IMAGES[:40])])


def test_eight_threads_at_once():
    expected, model = (hdm.load(PATH).set_params(prune=0.5, n_jobs=2) for _ in range(2))
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(answers, [model] * 16))
    np.testing.assert_array_equal(results, [answers(expected)] * 16)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_after_a_fork():
    model, context = hdm.load(PATH).set_params(prune=0.5, n_jobs=2), multiprocessing.get_context("fork")
    expected, queue = answers(model), context.Queue()
    (child := context.Process(target=lambda: queue.put(answers(model)), daemon=True)).start()
    np.testing.assert_array_equal(queue.get(timeout=120), expected)
    child.join()


@pytest.mark.slow
def test_two_processes_that_compile_at_once_and_a_third_from_their_cache(tmp_path):
    def start(path):
        return programs.start("predict", path, env=programs.ENVIRONMENT | {"NUMBA_CACHE_DIR": str(tmp_path)})

    paths = PATH, PATH.with_name("separated.h5")
    for _ in "cold", "warm":
        for path, process in [(path, start(path)) for path in paths]:
            out, err = process.communicate(timeout=600)
            assert process.returncode == 0, err
            np.testing.assert_array_equal(json.loads(out), hdm.load(path).predict_proba(bars(40)[0]))
