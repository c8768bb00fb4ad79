"""Whether leaves in a learned output space help a tree: python -m bench.decoder MNIST FACES WORK

The regressor draws the lower half of a digit from its upper half. WORK gets decoder.jsonl.
"""

from pathlib import Path
from typing import Any

from sklearn.metrics import r2_score

import hdm
from bench.command import command_line
from bench.data import SETS, Test, images
from bench.markdown import header, row
from bench.results import Results, spread

_DIGITS = 10_000


def halves(folder: Path, options: dict[str, Any]) -> dict[str, Any]:
    train, test = (images(folder, split)[0][:_DIGITS] for split in ("train", "test"))
    inner = slice(14, 24), slice(6, 22)  # the margin is nearly always blank, and every output counts equally
    model = hdm.DHMRegressor("basic", epochs=10, **options).fit(train[:, :14], train[:, *inner].reshape(_DIGITS, -1))
    score = r2_score(test[:, *inner].reshape(_DIGITS, -1), model.predict(test[:, :14]), multioutput="variance_weighted")
    return {"figures": [score], "parameters": model.n_parameters_}


def faces(folder: Path, options: dict[str, Any]) -> dict[str, Any]:
    data = hdm.read_landmarks([folder / name for name in SETS], "train")
    tests = [Test.read(folder / name) for name in SETS]
    model = hdm.LandmarkCascade(**options).fit(data.photos, data.shapes)
    return {
        "figures": [100 * test.errors(model.predict(test.photos, test.boxes)).mean() for test in tests],
        "parameters": model.n_parameters_,
    }


def main() -> None:
    parser = command_line(__doc__, "mnist", "faces", "work")
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    results = Results(options.work / "decoder.jsonl")
    header("Model", "Decoder", "Score", "Parameters")
    for title, measure, folder, digits in (
        ("Half digits, R²", halves, options.mnist, 3),
        ("Cascade, error on LFPW and HELEN", faces, options.faces, 2),
    ):
        for sizes in None, (32,):
            settings = {"decoder_layer_sizes": sizes, "n_jobs": options.threads}
            runs = [
                results.get(f"{title} {sizes} {seed}", measure, folder, settings | {"random_state": seed})
                for seed in range(options.seeds)
            ]
            cells = (spread(own, digits) for own in zip(*(run["figures"] for run in runs), strict=True))
            row(title, sizes or "None", ", ".join(cells), f"{runs[0]['parameters']:,}")


if __name__ == "__main__":
    main()
