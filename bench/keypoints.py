"""Keypoints with no detector, beside dlib: python -m bench.keypoints WINGS MIRROR FIELD WORK

The first three are the label files of the fly wings (TPS), and of the mouse with a mirror and in the open field
(DeepLabCut's CSV). WORK gets each split in the same format, the models and keypoints.jsonl, from which a second run
goes on. Ours is trained and run by `hdm train` and `hdm predict`, with their defaults.
"""

import json
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import hdm
from bench import dlib_peer, hardware
from bench.command import command_line
from bench.markdown import header, row
from bench.results import Results, spread
from bench.timing import interleaved
from hdm.cli.landmarks.common import TEST_JITTER, shapes_of
from hdm.landmarks.boxes import whole_boxes
from hdm.landmarks.inputs import squares_around
from hdm.landmarks.metrics import pixel_scores
from hdm.landmarks.mirrors import order_of_names
from hdm.landmarks.shapes import as_complex
from hdm_data.landmarks import LandmarkSet, read_landmarks

TRAINING_PHOTOS = {"wings": 46, "mirror": 72, "field": 90}  # the first so many; the rest are the test
_FRAMES = 600
DLIB_SETTINGS: list[dict[str, float]] = [
    {},
    {"tree_depth": 2, "oversampling_amount": 40},
    {"tree_depth": 2, "oversampling_amount": 40, "cascade_depth": 20, "num_trees_per_cascade_level": 250},
]


class Labels(NamedTuple):
    """A labelling tool's file, which has a record for each photo."""

    path: Path
    data: LandmarkSet

    def write(self, folder: Path, chosen: Sequence[int]) -> Path:
        """Copy some of the records as they are, with links to their photos."""
        text, is_tps = self.path.read_text("utf-8"), self.path.suffix == ".tps"
        records = re.split(r"(?m)^(?=LM=)" if is_tps else r"(?m)^(?=labeled-data)", text)
        for number in chosen:
            photo = self.data.photos.paths[number].resolve()
            link = folder / (photo.name if is_tps else records[1 + number].split(",")[0])
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(photo)
        (folder / self.path.name).write_text(records[0] + "".join(records[1 + number] for number in chosen), "utf-8")
        return folder / self.path.name

    def errors(self, chosen: Sequence[int], predicted: NDArray) -> dict[str, float]:
        scores = pixel_scores(shapes_of(self.data)[chosen], predicted)
        return {"mean": scores["mean_pixels"], "median": scores["median_pixels"]}


def command(*arguments: object) -> Any:
    program = [sys.executable, "-m", "hdm", *map(str, arguments), "--json", "--quiet"]
    return json.loads(subprocess.run(program, check=True, stdout=subprocess.PIPE).stdout)


def ours(labels: Labels, train: list[int], test: list[int], folder: Path, seed: int, threads: int) -> dict[str, float]:
    """The test photos are given without their labels."""
    model, photos = folder / "model.h5", [labels.data.photos.paths[number] for number in test]
    file = labels.write(folder / "labels", train)
    seconds = command("train", file, "--out", model, "--seed", seed, "--threads", threads)["seconds"]
    (folder / "new").mkdir(exist_ok=True)
    for photo in photos:
        (folder / "new" / photo.name).write_bytes(photo.read_bytes())
    found = {
        Path(shape["image"]).name: shape["points"] for shape in command("predict", model, folder / "new")["shapes"]
    }
    return labels.errors(test, np.array([found[photo.name] for photo in photos])) | {"seconds": seconds}


def dlib_errors(
    labels: Labels,
    train: list[int],
    test: list[int],
    boxes: NDArray,
    settings: dict[str, Any],
    threads: int,
    work: Path,
) -> dict[str, float]:
    photos, shapes, start = labels.data.photos, shapes_of(labels.data), time.perf_counter()
    mirror = order_of_names(labels.data.point_names or ())
    path = work / "dlib.dat"
    dlib_peer.train([photos[i] for i in train], shapes[train], boxes[train], threads, path, mirror, **settings)
    seconds = time.perf_counter() - start
    predicted = dlib_peer.predict(dlib_peer.load(path), [photos[i] for i in test], boxes[test])
    return labels.errors(test, predicted) | {"seconds": seconds}


def dlib_boxes(data: LandmarkSet) -> dict[str, NDArray]:
    """dlib needs a box. Those around the true points stand for a detector that never fails."""
    squares = squares_around(as_complex(shapes_of(data))).jittered(TEST_JITTER, 0, np.random.default_rng(0))
    return {"photo": whole_boxes(np.array([photo.shape[1::-1] for photo in data.photos])), "true": squares.boxes()}


def compare(name: str, labels: Labels, counts: Sequence[int], work: Path, threads: int, seeds: int) -> None:
    """dlib's settings are chosen on the last fifth of the training photos. A smaller set is spread evenly over them."""
    results, total = Results(work / "keypoints.jsonl"), TRAINING_PHOTOS[name]
    everything = list(range(len(labels.data)))
    test, boxes = everything[total:], dlib_boxes(labels.data)

    def peer(kind: str, train: list[int], test: list[int], settings: dict[str, float]) -> dict[str, float]:
        key = f"{name} dlib {kind} {len(train)} {test[0]} {settings}"
        return results.get(key, dlib_errors, labels, train, test, boxes[kind], settings, threads, work)

    fitted, held = everything[: total * 4 // 5], everything[total * 4 // 5 : total]
    best = min(DLIB_SETTINGS, key=lambda settings: peer("photo", fitted, held, settings)["mean"])
    for count in sorted({min(total, count) for count in counts}):
        train = np.linspace(0, total - 1, count).round().astype(int).tolist()
        keys = [f"{name}_{count}_{seed}" for seed in range(seeds)]
        runs = [results.get(key, ours, labels, train, test, work / key, seed, threads) for seed, key in enumerate(keys)]
        peers = [peer(kind, train, test, best) for kind in boxes]
        cells = [spread([run[figure] for run in runs]) for figure in ("mean", "median")]
        cells += [f"{np.median([run['seconds'] for run in runs]):.0f} s"]
        row(name, count, *cells, *(f"{run['mean']:.2f} ({run['median']:.2f})" for run in peers), best or "defaults")


def tracking(model: hdm.LandmarkCascade, video: Path) -> None:
    """The video has no labels, so the two ways are held against each other."""
    frames = list(islice(hdm.read_frames(video), _FRAMES))
    ways = {"Afresh": lambda: model.predict(frames), "Tracked": lambda: np.concatenate(list(model.track(frames)))}
    times, found = interleaved(list(ways.values()), 3), [as_complex(way()) for way in ways.values()]
    header("Video", "A frame on one thread", "Jumps of 90 degrees or more", "Median distance from afresh")
    for name, taken, shapes in zip(ways, times, found, strict=True):
        headings = shapes[:, 0] - shapes[:, -1]
        jumps = ((headings[1:] / headings[:-1]).real <= 0).sum()
        cost = f"{taken / len(frames) * 1e3:.1f} ms ({taken / times[0]:.2f})"
        row(name, cost, jumps, f"{np.median(np.abs(shapes - found[0])):.2f} px")


def main() -> None:
    parser = command_line(__doc__, *TRAINING_PHOTOS, "work")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--photos", type=int, nargs="+", default=[20, 40, 90], help="how many to train on, at most")
    parser.add_argument("--video", type=Path, help="of the open field, to time tracking on")
    options = parser.parse_args()
    print(hardware.describe(options.threads, "dlib"))
    header("Set", "Photos", "Mean", "Median", "Training", "dlib, whole photo", "dlib, true boxes", "dlib's settings")
    for name in TRAINING_PHOTOS:
        path = vars(options)[name]
        compare(
            name, Labels(path, read_landmarks([path])), options.photos, options.work, options.threads, options.seeds
        )
    if options.video:
        count = min(max(options.photos), TRAINING_PHOTOS["field"])
        tracking(hdm.load(options.work / f"field_{count}_0" / "model.h5").set_params(n_jobs=1), options.video)


if __name__ == "__main__":
    main()
