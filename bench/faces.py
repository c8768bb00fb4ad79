"""The default cascade beside dlib, on LFPW and HELEN: python -m bench.faces FOLDER WORK

FOLDER holds lfpw/ and helen/, each with trainset/ and testset/. Models are kept in WORK with their training
times, and a second run reuses both; so compare training times only from a run on an empty WORK.
"""

import argparse
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

import hdm
from bench import hardware
from bench.markdown import header, row
from bench.timing import alone, interleaved, seconds
from hdm.cli.landmarks import finding
from hdm.cli.landmarks.common import boxes_of, shapes_of, squares
from hdm.models.shapes import Frames, as_complex
from hdm_data.landmarks import read_landmarks
from hdm_kernels.contract import Host

SETS = "lfpw", "helen"


class Test(NamedTuple):
    photos: list[Host]
    shapes: Host
    boxes: Host

    @classmethod
    def read(cls, *folders: Path) -> "Test":
        parts = [read_landmarks([folder], "test") for folder in folders]
        photos = [np.array(photo) for part in parts for photo in part.photos]
        return cls(
            photos,
            np.concatenate([shapes_of(part) for part in parts]),
            np.concatenate([boxes_of(part)[0] for part in parts]),
        )

    def errors(self, predicted: Host) -> Host:
        return hdm.landmark_scores(self.shapes, predicted, "outer_corners")["errors"]


def train(folder: Path, path: Path, options: dict[str, Any]) -> dict[str, float]:
    """Train from the files, as `hdm train` does, once the kernels are compiled."""
    note = path.with_suffix(".json")
    if not note.exists():
        data, model = read_landmarks([folder / name for name in SETS], "train"), hdm.LandmarkCascade(**options)
        hdm.LandmarkCascade(**options, starts=2).fit(data.photos[:8], shapes_of(data)[:8])
        cost = {"seconds": seconds(model.fit, data.photos, data.shapes), "megabytes": hardware.peak_megabytes()}
        model.save(path)
        note.write_text(json.dumps(cost))
    return json.loads(note.read_text())


def accuracy(folder: Path, work: Path, threads: int, seeds: int) -> None:
    from bench import dlib_peer  # here, to stay out of the processes whose memory is measured

    tests = [Test.read(folder / name) for name in SETS]
    header("Model", "LFPW", "HELEN", "Training", "File")
    for name, depth in ("auto", None), ("auto at depth 0", 0):
        paths = [work / f"{name.replace(' ', '_')}_{seed}.h5" for seed in range(seeds)]
        costs = [
            alone(train, folder, path, {"depth": depth, "n_jobs": threads, "random_state": seed})
            for seed, path in enumerate(paths)
        ]
        models = [hdm.load(path) for path in paths]
        errors = [
            [100 * test.errors(model.predict(test.photos, test.boxes)).mean() for model in models] for test in tests
        ]
        cells = [f"{np.mean(own):.2f} ({min(own):.2f}-{max(own):.2f})" for own in errors]
        cost = f"{np.median([own['seconds'] for own in costs]):.0f} s, {max(own['megabytes'] for own in costs):.0f} MB"
        row(name, *cells, cost, f"{paths[0].stat().st_size / 1e6:.1f} MB")
    means = [test.errors(models[0].predict_stages(test.photos, test.boxes)[0]).mean() for test in tests]
    row("Mean shape", *(f"{100 * own:.2f}" for own in means), "", "")

    data, path = read_landmarks([folder / name for name in SETS], "train"), work / "dlib.dat"
    taken = dlib_peer.train(data.photos, shapes_of(data), squares(data).boxes(), threads, path)
    means = [test.errors(dlib_peer.predict(dlib_peer.load(path), test.photos, test.boxes)).mean() for test in tests]
    row("dlib", *(f"{100 * own:.2f}" for own in means), f"{taken:.0f} s", f"{path.stat().st_size / 1e6:.1f} MB")


def in_video_frames(test: Test, count: int = 40, zoom: int = 3) -> Test:
    """Return some faces enlarged, in colour frames of 1920x1080."""
    frames = []
    for photo in test.photos[:count]:
        frame = Image.new("RGB", (1920, 1080))
        frame.paste(Image.fromarray(photo).resize((zoom * photo.shape[1], zoom * len(photo))))
        frames.append(np.array(frame))
    return Test(frames, test.shapes[:count] * zoom + zoom // 2, test.boxes[:count] * zoom + zoom // 2)


def speed(title: str, model: hdm.LandmarkCascade, work: Path, test: Test) -> None:
    from bench import dlib_peer

    predictor, faces = (
        dlib_peer.load(work / "dlib.dat"),
        list(zip(test.photos, dlib_peer.rectangles(test.boxes), strict=True)),
    )
    calls = {
        "dlib": lambda: [predictor(*face) for face in faces],
        "auto, in a batch": lambda: model.predict(test.photos, test.boxes),
        "auto, one face a call": lambda: [
            model.predict([photo], [box]) for photo, box in zip(test.photos, test.boxes, strict=True)
        ],
    }
    model.set_params(n_jobs=1)
    times = interleaved(list(calls.values()), 9)
    header(title, "A face on one thread, cropping included")
    for name, own in zip(calls, times, strict=True):
        row(name, f"{own / len(faces) * 1e3:.2f} ms ({times[0] / own:.1f}x)")


def robustness(model: hdm.LandmarkCascade, test: Test) -> None:
    exact, rng = Frames.around(as_complex(test.shapes)), np.random.default_rng(0)
    size = np.abs(exact.unit)
    kinds = {
        "Moved and scaled by up to 5%": test.boxes,
        "Exact": exact.boxes(),
        "Moved by 6% right and down": exact.boxes() + 0.06 * size,
        "1.2 wide and 0.9 high": exact.boxes() + np.array([-0.1, 0.05, 0.1, -0.05]) * size,
        "Moved and scaled by up to 40%": exact.jittered(0.4, 0, rng).boxes(),
    }
    header("Boxes", "NME", "Failures", "Confidence: rank correlation with the error", "ROC AUC for failures")
    for name, boxes in kinds.items():
        shapes, confidence = model.predict(test.photos, boxes, return_confidence=True)
        errors = test.errors(shapes)
        found = f"{roc_auc_score(errors > 0.1, -confidence):.2f}" if (errors > 0.1).sum() >= 10 else ""
        row(name, f"{100 * errors.mean():.2f}", (errors > 0.1).sum(), f"{spearmanr(confidence, errors)[0]:.2f}", found)
    for name, photos in ("faces", test.photos), ("blank photos", [0 * photo for photo in test.photos]):
        _, confidence = model.predict(photos, test.boxes, return_confidence=True)
        print(f"\nMedian confidence on {name}: {np.median(confidence):.2f}")


def detection(model: hdm.LandmarkCascade, test: Test) -> None:
    """A face counts as found if a shape's centre lies within a quarter of its side."""
    found, centres, sides = (
        {},
        as_complex(test.shapes).mean(axis=1),
        np.abs(Frames.around(as_complex(test.shapes)).unit),
    )
    for index, photo in enumerate(test.photos):
        for shape, _ in reversed(finding.faces(model, photo)):
            if abs(as_complex(shape).mean() - centres[index]) < sides[index, 0] / 4:
                found[index] = shape
    errors = hdm.landmark_scores(test.shapes[list(found)], np.array(list(found.values())), "outer_corners")["errors"]
    given = test.errors(model.predict(test.photos, test.boxes))[list(found)]
    print(f"\nThe detector finds {len(found)} of {len(centres)} faces.")
    print(f"Their NME is {100 * errors.mean():.2f}, and {100 * given.mean():.2f} from the test boxes.")
    print(f"The medians are {100 * np.median(errors):.2f} and {100 * np.median(given):.2f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    options.work.mkdir(exist_ok=True)
    print(hardware.describe(options.threads, "dlib"))
    accuracy(options.folder, options.work, options.threads, options.seeds)
    model, test = hdm.load(options.work / "auto_0.h5"), Test.read(*(options.folder / name for name in SETS))
    speed("Test photos", model, options.work, test)
    speed("Colour frames", model, options.work, in_video_frames(test))
    robustness(model, test)
    detection(model, test)


if __name__ == "__main__":
    main()
