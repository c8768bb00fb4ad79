"""`hdm demo` with an empty kernel cache and with a warm one: python -m bench.first_run [--peer FOLDER]

The peer is a checkout of another version.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench import hardware
from bench.command import command_line, environment_of
from bench.markdown import header, row
from hdm.backends import count_threads


def demo_seconds(checkout: Path, cache: str) -> float:
    variables = environment_of(checkout) | {"NUMBA_CACHE_DIR": cache}
    start = time.perf_counter()
    subprocess.check_output([sys.executable, "-m", "hdm", "demo", "--quiet"], cwd=checkout, env=variables)
    return time.perf_counter() - start


def main() -> None:
    parser = command_line(__doc__, threads=False)
    parser.add_argument("--peer", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    print(hardware.describe(count_threads(None)))
    header("`hdm demo`", "Empty cache", "Warm cache")
    for name, checkout in ("This version", Path(__file__).parent.parent), ("The peer", options.peer):
        if checkout:
            with tempfile.TemporaryDirectory() as cache:
                row(name, *(f"{demo_seconds(checkout.resolve(), cache):.0f} s" for _ in range(2)))


if __name__ == "__main__":
    main()
