"""The paper's Table 4: train on 300W_LP, test on AFLW2000. python -m bench.table4 FOLDER WORK [--models NAME ...]

FOLDER holds 300W_LP/ and AFLW2000/. Models are kept in WORK, and a second run reuses them.
"""

import argparse
from pathlib import Path
from typing import Any

import hdm
from bench.markdown import header, row
from hdm.cli.landmarks.common import shapes_of, squares
from hdm.models.shapes import as_complex
from hdm_data.landmarks import LandmarkSet, read_landmarks
from hdm_kernels.contract import Host

CASCADES: dict[str, dict[str, Any]] = {
    "paper": {"preset": "paper"},
    "ndf": {"preset": "ndf"},
    "auto": {},
    "depth0": {"depth": 0},
}


def boxes(data: LandmarkSet) -> Host:
    """As in the paper, on the centroid of the true points, which no detector could supply."""
    return squares(data)._replace(centre=as_complex(shapes_of(data)).mean(axis=1, keepdims=True)).boxes()


def report(name: str, test: LandmarkSet, predicted: Host, multiplications: float | None = None) -> None:
    scores = hdm.landmark_scores(shapes_of(test), predicted, "box", yaw=test.yaw)
    errors = (f"{error:.4f}" for error in (scores["nme"], *scores["nme_by_yaw"].values()))
    row(name, f"{multiplications / 1e6:.1f}M" if multiplications else "", *errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--models", nargs="+", choices=[*CASCADES, "dlib"], default=[*CASCADES, "dlib"])
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    options.work.mkdir(exist_ok=True)
    train, test = (read_landmarks([options.folder / name]) for name in ("300W_LP", "AFLW2000"))
    header("Model", "Multiplications", "Error", "Yaw 0-30", "30-60", "60-90")
    for name in options.models:
        if name == "dlib":
            from bench import dlib_peer

            dlib_peer.train(
                train.photos, shapes_of(train), boxes(train), options.threads, path := options.work / "lp_dlib.dat"
            )
            report(name, test, dlib_peer.predict(dlib_peer.load(path), test.photos, boxes(test)))
            continue
        if not (path := options.work / f"lp_{name}.h5").exists():
            model = hdm.LandmarkCascade(**CASCADES[name], n_jobs=options.threads, random_state=0, verbose=1)
            model.fit(train.photos, train.shapes, boxes(train)).save(path)
        for title, prune in [("all paths", 0.0)] * (name == "paper") + [("one path", 0.5)]:
            model = hdm.load(path).set_params(prune=prune, n_jobs=options.threads)
            stages = model.predict_stages(test.photos, boxes(test))
            report(f"{name}, {title}", test, stages[-1], model.multiplications(test.photos[:20], boxes(test)[:20]))
        if name == "auto":
            report("Mean shape", test, stages[0])


if __name__ == "__main__":
    main()
