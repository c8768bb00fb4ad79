"""Our defaults beside scikit-learn's random forest, on two UCI tables: python -m bench.tables FOLDER"""

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import hdm
from bench import hardware
from bench.command import command_line
from bench.data import letter, wine
from bench.markdown import header, row
from bench.results import spread
from bench.timing import seconds


def main() -> None:
    parser = command_line(__doc__, "folder")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    print(hardware.describe(options.threads, "scikit-learn"))
    header("Table", "Model", "Test score, mean (range)", "Training")
    for name, (X, y, *test), kinds in [
        ("Letter, accuracy", letter(options.folder), (hdm.DHMClassifier, RandomForestClassifier)),
        ("Wine, R²", wine(options.folder), (hdm.DHMRegressor, RandomForestRegressor)),
    ]:
        for kind in kinds:
            models = [kind(n_jobs=options.threads, random_state=seed) for seed in range(options.seeds)]
            times, scores = [seconds(model.fit, X, y) for model in models], [model.score(*test) for model in models]
            row(name, kind.__name__, spread(scores, 4), f"{np.median(times):.1f} s")


if __name__ == "__main__":
    main()
