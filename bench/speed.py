"""Every benchmark of speed on images, as tables with the hardware: python -m bench.speed MNIST FASHION WORK

It runs bench.mnist, bench.default, bench.kernels, bench.growth and bench.frontier, and also writes WORK/speed.md.
"""

import subprocess
import sys

from bench import default


def main() -> None:
    options = default.parse(__doc__)
    threads, seeds = ["--threads", options.threads], ["--seeds", options.seeds, "--other-seeds", options.other_seeds]
    commands = {
        "mnist": [options.mnist, "--work", options.work, *threads],
        "default": [options.mnist, options.fashion, options.work, *threads, *seeds],
        "kernels": [],
        "growth": [options.mnist, *threads],
        "frontier": [options.mnist, options.work, *threads],
    }
    with (options.work / "speed.md").open("w") as file:
        for name, arguments in commands.items():
            text = subprocess.check_output([sys.executable, "-m", f"bench.{name}", *map(str, arguments)], text=True)
            for output in sys.stdout, file:
                print(f"## bench.{name}\n\n{text}", file=output, flush=True)


if __name__ == "__main__":
    main()
