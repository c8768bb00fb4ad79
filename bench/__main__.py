"""All the results, one benchmark after another: python -m bench WORK --mnist FOLDER --cifar10 FOLDER ...

Each benchmark's tables go to WORK/NAME.md. One whose file is there is not run again, so the same command goes on after
a stop. One whose data is not given is left out. docs/reproducing.md says what the folders hold.
"""

import os
import subprocess
import sys
from pathlib import Path

from bench.command import command_line

COMMANDS = {  # a word in capitals stands for that folder
    "digits": "default WORK MNIST --seeds 3 --lenet",
    "fashion": "default WORK FASHION --seeds 3",
    "photos": "default WORK CIFAR10",
    "more_photos": "default WORK CIFAR100 FLOWERS",
    "new_data": "new_data --video VIDEO --photos TRASH FLOWERS --threads 1",
    "pretrained": "pretrained FLOWERS TRASH",
    "frontier": "frontier WORK MNIST CIFAR10 --budgets 400000 1000000",
    "shipping": "shipping WORK MNIST CIFAR10 SUITE",
    "first_run": "first_run --peer RELEASE",
    "versions": "versions RELEASE --suite SUITE --mnist MNIST --cifar10 CIFAR10",
    "int8": "microcontroller MNIST --epochs 4 --times --cmsis-nn CMSIS",
    "int8_small": "microcontroller MNIST --flash 16000 --ram 4000",
    "recipe": "mnist MNIST",
    "exact": "mnist MNIST --preset connected sparse ndf --exact-only",
    "recipe_avx2": "mnist MNIST",
    "exact_avx2": "mnist MNIST --preset connected sparse ndf --exact-only",
    "ioda_speed": "ioda_speed",
    "ioda_speed_avx2": "ioda_speed",
    "kernels": "kernels",
    "kernels_avx2": "kernels",
    "layers": "layers",
    "attention": "attention",
    "mobilenet": "mobilenet",
    "residual": "residual",
    "ternary": "ternary",
    "growth": "growth MNIST",
    "threads": "threads MNIST CIFAR10 SUITE",
    "threads_avx2": "threads MNIST CIFAR10 SUITE",
    "suite": "suite SUITE --depths 1",
    "suite_int8": "suite SUITE --flash 32000",
    "decisions": "decisions SUITE",
    "reading": "reading --rounds 1",
    "scale": "scale MNIST WORK --rounds 1",
    "keypoints": "keypoints WINGS MIRROR FIELD WORK",
    "signals": "signals WORK DIGITS WRIST AEON",
    "streams": "streams WORK DIGITS",
    "tracking": "keypoints WINGS MIRROR FIELD WORK --video VIDEO",
    "faces": "faces FACES WORK",
    "large_photos": "large_photos",
    "regimes": "regimes MNIST FASHION TABLES WORK",
    "decoder": "decoder MNIST FACES WORK",
    "ioda": "ioda FACES WORK",
    "ioda_masks": "ioda_masks TEXTURES MEMBRANES WORK",
    "table4": "table4 FACES WORK",
    "dhm": "dhm MNIST WORK",
}
FOLDERS = sorted({word for command in COMMANDS.values() for word in command.split() if word.isupper()} - {"WORK"})
AVX2 = {  # for a name that ends in _avx2: neither we nor any library of the peer's then uses a wider vector
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
    "OPENBLAS_CORETYPE": "Haswell",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def run(name: str, folders: dict[str, Path | None], work: Path) -> None:
    path, words = work / f"{name}.md", COMMANDS[name].split()
    if missing := [f"--{word.lower()}" for word in words if folders.get(word, word) is None]:
        print(f"{name}: left out, for want of {' and '.join(missing)}")
        return
    if not path.exists():
        module, *arguments = (str(folders.get(word, word)) for word in words)
        variables = os.environ | (AVX2 if name.endswith("_avx2") else {})
        path.write_bytes(subprocess.check_output([sys.executable, "-m", f"bench.{module}", *arguments], env=variables))
    print(f"## {name}\n\n{path.read_text()}", flush=True)


def main() -> None:
    parser = command_line(__doc__, "work", threads=False)
    for name in FOLDERS:
        parser.add_argument(f"--{name.lower()}", type=Path, metavar="FOLDER")
    parser.add_argument("--only", nargs="+", choices=list(COMMANDS), default=list(COMMANDS), metavar="NAME")
    options = parser.parse_args()
    folders = {name: getattr(options, name.lower()) for name in ("WORK", *FOLDERS)}
    for name in options.only:
        run(name, folders, options.work)


if __name__ == "__main__":
    main()
