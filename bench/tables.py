"""Our defaults beside scikit-learn's random forest, on two UCI tables: python -m bench.tables FOLDER"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import hdm
from bench import hardware
from bench.markdown import header, row
from bench.timing import seconds


def letter(folder: Path) -> tuple[Any, ...]:
    """The first 16,000 rows train. The file may have a header."""
    table = pd.read_csv(folder / "letter-recognition.data", header=None, dtype=str).tail(20_000)
    X, y = table.iloc[:, 1:].to_numpy(float), table[0].to_numpy(str)
    return X[:16_000], y[:16_000], X[16_000:], y[16_000:]


def wine(folder: Path) -> tuple[Any, ...]:
    """Without its repeated rows; every fifth tests."""
    table = pd.read_csv(folder / "winequality-white.csv", sep=None, engine="python").drop_duplicates().to_numpy(float)
    train, test = np.delete(table, np.s_[::5], axis=0), table[::5]
    return train[:, :-1], train[:, -1], test[:, :-1], test[:, -1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with letter-recognition.data and winequality-white.csv")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    print(hardware.describe(options.threads, "scikit-learn"))
    header("Table", "Model", "Test score, mean (range)", "Training")
    for name, (X, y, *test), kinds in [
        ("Letter, accuracy", letter(options.folder), (hdm.DHMClassifier, RandomForestClassifier)),
        ("Wine, R²", wine(options.folder), (hdm.DHMRegressor, RandomForestRegressor)),
    ]:
        for kind in kinds:
            models = [kind(n_jobs=options.threads, random_state=seed) for seed in range(options.seeds)]
            times, scores = [seconds(model.fit, X, y) for model in models], [model.score(*test) for model in models]
            spread = f"{np.mean(scores):.4f} ({min(scores):.4f}-{max(scores):.4f})"
            row(name, kind.__name__, spread, f"{np.median(times):.1f} s")


if __name__ == "__main__":
    main()
