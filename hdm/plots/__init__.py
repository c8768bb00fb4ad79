"""Pictures of a trained model. Make and save them inside `style()`."""

from contextlib import AbstractContextManager

import matplotlib

from hdm.plots.charts import history, phases, pruning, scores
from hdm.plots.diagram import tree

__all__ = ["history", "phases", "pruning", "scores", "style", "tree"]


def style() -> AbstractContextManager[None]:
    return matplotlib.rc_context(
        {
            "text.parse_math": False,  # a label such as $x$ stays text
            "text.usetex": False,
            "savefig.dpi": 130,
            "font.size": 9,
            "axes.titlesize": 10,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "legend.frameon": False,
            "figure.constrained_layout.use": True,
        }
    )
