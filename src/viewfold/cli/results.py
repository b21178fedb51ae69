"""The tables that commands write, computed a piece at a time to bound memory."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from viewfold.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from viewfold.data.views import Views

MODEL = "model.viewfold"
EMBEDDING = "embedding.csv"
PREDICTIONS = "predictions.csv"
CLUSTERS = "clusters.csv"
PAIRS, QUALITY = "pairs.csv", "quality.csv"
REPORT = "report.html"
# A folder holds one run: whichever of these a new run does not write would belong to the old model.
RUN_FILES = (MODEL, EMBEDDING, PREDICTIONS, CLUSTERS, PAIRS, QUALITY, REPORT)
_PIECE_CELLS = 20_000_000


def load_model(path: Path, needs: str) -> Any:
    """Open a model, or the model of a run's folder, and check that it has the method ``needs``."""
    from viewfold.persist import load

    model = load(model_file(path))
    if not hasattr(model, needs):
        makers = {"predict": "fit with --labels, or cluster", "transform": "fit", "interval": "impute"}
        raise InputError(
            f"{path} holds a {type(model).__name__}, which this command cannot use. "
            f"It needs a model from viewfold {makers.get(needs, 'fit --method flowrmae, without labels')}."
        )
    return model


def model_file(path: Path) -> Path:
    """The model that a path names: itself, or the one in it if it is a folder."""
    return path / MODEL if path.is_dir() else path


def pieces(X: "Views") -> Iterator["Views"]:
    """Consecutive runs of samples, each small enough to hold densely."""
    step = max(1, _PIECE_CELLS // X.shape[1])
    if len(X) <= step:
        yield X
    else:
        yield from (X[start : start + step] for start in range(0, len(X), step))


def write_result(path: Path, X: "Views", result: Callable[["Views"], "pd.DataFrame"]) -> None:
    """Write a table that has a row for each sample to a staged file, with the ids."""
    from viewfold.io.writing import append_csv, with_ids

    for piece in pieces(X):
        append_csv(path, with_ids(piece.ids, result(piece)))


def embedding(model: Any, X: "Views") -> "pd.DataFrame":
    """A column a dimension."""
    import numpy as np
    import pandas as pd

    return pd.DataFrame(np.asarray(model.transform(X))).add_prefix("z")


def predictions(model: Any, X: "Views", coverage: float = 0.9) -> "pd.DataFrame":
    """The class with every class's probability, the number with its interval, or the cluster."""
    import numpy as np
    import pandas as pd

    if hasattr(model, "predict_proba"):
        probabilities = np.asarray(model.predict_proba(X), dtype=np.float64)
        table = pd.DataFrame(
            probabilities.astype(np.float32), columns=[f"p_{name}" for name in model.classes_]
        )
        table.insert(0, "prediction", np.asarray(model.classes_)[probabilities.argmax(axis=1)])
        return table
    if not hasattr(model, "predict_interval"):
        return pd.DataFrame({"cluster": np.asarray(model.predict(X))})
    parts = [
        np.asarray(part).reshape(len(X), -1)
        for part in (model.predict(X), *model.predict_interval(X, coverage))
    ]
    width = parts[0].shape[1]
    endings = [""] if width == 1 else [f"_{name}" for name in model.target_names_ or range(1, width + 1)]
    return pd.DataFrame(
        {
            kind + ending: part[:, at]
            for at, ending in enumerate(endings)
            for kind, part in zip(("prediction", "low", "high"), parts, strict=True)
        }
    )
