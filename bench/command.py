"""What the benchmarks' command lines share."""

import argparse
import os
from pathlib import Path


def _work(text: str) -> Path:
    Path(text).mkdir(parents=True, exist_ok=True)
    return Path(text)


def command_line(description: str | None, *folders: str, threads: bool = True) -> argparse.ArgumentParser:
    """Return a parser of these folders, of which "work" is made if it is not there, and of --threads."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in folders:
        parser.add_argument(name, type=_work if name == "work" else Path)
    if threads:
        parser.add_argument("--threads", type=int, default=2)
    return parser


def environment_of(checkout: Path) -> dict[str, str]:
    """Return the variables under which Python imports the version in this folder."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(str(checkout / root) for root in (".", "kernels", "data_tools"))}
