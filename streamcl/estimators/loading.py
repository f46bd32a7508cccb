"""Opening a saved model."""

import os
from pathlib import Path

from streamcl.errors import BadFile
from streamcl.estimators.classifier import Classifier
from streamcl.estimators.regressor import Regressor
from streamcl.storage.archive import MODEL_FORM, MODEL_VERSION, load_state


def load(path: str | os.PathLike[str], *, device: str | None = None) -> Classifier | Regressor:
    """The model that `save` wrote, exactly as it was. A damaged file raises `BadFile`.

    `device` replaces the torch device that the model was made for.
    """
    _, state = load_state(Path(path), MODEL_FORM, MODEL_VERSION)
    regression = state.get("kind") == "regressor"
    estimator = Regressor.__new__(Regressor) if regression else Classifier.__new__(Classifier)
    try:
        if device is not None:
            for each in (state, *(snapshot["state"] for snapshot in state.get("snapshots", ()))):
                each["options"]["device"] = device
        estimator.__setstate__(state)
    except (BadFile, LookupError, TypeError) as error:
        raise BadFile(f"{path}: {error}") from None
    return estimator
