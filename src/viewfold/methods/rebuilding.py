"""Turn a network's guesses at every view into `Views`, without inventing what nothing links."""

import numpy as np

from viewfold.base import ViewsEstimator
from viewfold.data.codec import Codec
from viewfold.data.filling import Guess, fill, fillable
from viewfold.data.views import Views


def split_views(codecs: dict[str, Codec], encoded: np.ndarray) -> dict[str, np.ndarray]:
    """Cut the encoded columns of all views, side by side, into one block a view."""
    ends = np.cumsum([codec.width for codec in codecs.values()])
    return dict(zip(codecs, np.hsplit(encoded, ends[:-1]), strict=True))


def rebuilt(model: ViewsEstimator, views: Views, encoded: np.ndarray, *, keep_observed: bool) -> Views:
    """Decode guesses at all views, and leave a view empty in samples that have none linked to it."""
    linked = fillable(views, model.connected_)
    guesses = {
        name: Guess(np.flatnonzero(linked[name]), model.codecs_[name].decode(block[linked[name]]))
        for name, block in split_views(model.codecs_, encoded).items()
    }
    return fill(views, model.codecs_, guesses, keep_observed=keep_observed)
