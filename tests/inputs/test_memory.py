"""Small inputs need little memory: each runs with 1 GB beyond the imports."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import resource
import numpy as np, pandas, psutil
import hdm, hdm.cli.arrays.train
from hdm.cli import main

cap = psutil.Process().memory_info().vms + 10**9
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
rng = np.random.default_rng(0)
small = "--epochs 1 --model ioda --hidden-layer-sizes 2 --batch-size 500 --backend numpy --out m.h5".split()

categories = pandas.DataFrame(rng.integers(250, size=(30_000, 20))).add_prefix("c").map("v{}".format)
categories.assign(y=["a", "b"] * 15_000).to_csv("wide.csv", index=False)
assert main(["train", "wide.csv", *small]) == 0
assert hdm.load("m.h5").set_params(backend="numpy").predict(categories).shape == (30_000,)

pandas.DataFrame({"x": np.arange(100_000) % 9, "y": ["x" * 5000, *"ab" * 49_999, "a"]}).to_csv("long.csv", index=False)
assert main(["inspect", "long.csv"]) == main(["convert", "long.csv", "--out", "long.h5"]) == 0
assert main(["train", "long.h5", *small]) == 0
assert main(["eval", "m.h5", "long.csv", "--backend", "numpy"]) == 0

X = rng.normal(size=(64, 4))
for kind in hdm.DHMClassifier, hdm.IODAClassifier:
    kind(epochs=1, batch_size=2**31 - 1, backend="numpy").fit(X, X[:, 0] > 0)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_many_categories_a_long_label_and_a_huge_batch(tmp_path):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
