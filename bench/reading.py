"""Time and memory of reading a CSV file of Kaggle MNIST's size, and ten times it: python -m bench.reading"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from bench.hardware import peak_megabytes
from bench.markdown import header, row
from bench.timing import alone, seconds
from hdm_data import convert, mnist_sample, read

READERS = {
    "pandas": pd.read_csv,
    "read": read,
    "convert": lambda path: convert(path, path.with_suffix(".h5")),
}


def write_digits(path: Path, count: int) -> None:
    digits = read(mnist_sample.FOLDER, "train")
    table = np.column_stack([np.asarray(digits.labels), digits.samples.reshape(-1, 784)])
    lines = [",".join(map(str, values)) + "\n" for values in table[:count].tolist()]
    with path.open("w") as file:
        file.write(",".join(["label", *(f"pixel{number}" for number in range(784))]) + "\n")
        file.writelines(lines[number % len(lines)] for number in range(count))


def measure(reader: str, path: Path) -> dict[str, float]:
    before = peak_megabytes()
    return {"seconds": seconds(READERS[reader], path), "megabytes": peak_megabytes() - before}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[42_000, 420_000])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    header("Rows", "Reader", "Seconds", "Against pandas", "us a row", "Added memory (MB)", "kB a row")
    with tempfile.TemporaryDirectory() as folder:
        for count in options.rows:
            write_digits(path := Path(folder, "digits.csv"), count)
            rounds = [{reader: alone(measure, reader, path) for reader in READERS} for _ in range(options.rounds)]
            times = {reader: float(np.median([own[reader]["seconds"] for own in rounds])) for reader in READERS}
            for reader, time in times.items():
                memory = max(own[reader]["megabytes"] for own in rounds)
                speed = f"{time:.2f}", f"{time / times['pandas']:.2f}x", f"{time / count * 1e6:.0f}"
                row(f"{count:,}", reader, *speed, f"{memory:.0f}", f"{memory / count * 1e3:.1f}")


if __name__ == "__main__":
    main()
