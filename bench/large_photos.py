"""Peak memory of training on 200 photos, small and large: python -m bench.large_photos"""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import hdm
from bench.hardware import peak_megabytes
from bench.timing import alone
from hdm_data.photos import Photos

PHOTOS = 200


def train(folder: Path, width: int, height: int) -> dict[str, float]:
    rng, paths = np.random.default_rng(0), [folder / f"{width}_{number}.jpg" for number in range(PHOTOS)]
    Image.fromarray(rng.integers(0, 256, (30, 40, 3), np.uint8)).resize((width, height)).save(paths[0])
    for path in paths[1:]:
        path.hardlink_to(paths[0])
    hdm.LandmarkCascade(starts=2).fit(Photos(paths), rng.uniform(0.25, 0.75, (PHOTOS, 68, 2)) * (width, height))
    return {"megabytes": peak_megabytes()}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        alone(train, Path(folder), 40, 30)  # compile first
        for size in (400, 300), (4000, 3000):
            print(f"{PHOTOS} photos of {size[0]}x{size[1]}: {alone(train, Path(folder), *size)['megabytes']:.0f} MB")


if __name__ == "__main__":
    main()
