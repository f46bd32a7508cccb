"""Opening a saved model."""

import os
from pathlib import Path
from typing import Any

from streamcl import migrations
from streamcl.errors import BadFile
from streamcl.estimators.classifier import Classifier
from streamcl.estimators.detector import Detector
from streamcl.estimators.regressor import Regressor
from streamcl.storage.archive import MODEL_FORM, load_state

_FORMS: dict[str, Any] = {"regressor": Regressor, "detector": Detector}


def load(
    path: str | os.PathLike[str],
    *,
    device: str | None = None,
    encoder: str | os.PathLike[str] | None = None,
) -> Classifier | Regressor | Detector:
    """The model that `save` wrote, exactly as it was. A damaged file raises `BadFile`.

    `device` replaces the torch device that the model was made for, and `encoder` says where its
    encoder's weights are now.
    """
    version, state = load_state(Path(path), MODEL_FORM, migrations.FORMAT)
    try:
        state = migrations.model(state, version)
        form = _FORMS.get(str(state.get("kind")), Classifier)
        estimator: Classifier | Regressor | Detector = form.__new__(form)
        for each in (state, *(snapshot["state"] for snapshot in state.get("snapshots", ()))):
            if device is not None:
                each["options"]["device"] = device
            if encoder is not None and each["options"].get("encoder"):
                each["options"]["encoder"] = os.fspath(encoder)
        estimator.__setstate__({"format": migrations.FORMAT, "model": state})
    except (BadFile, LookupError, TypeError) as error:
        raise BadFile(f"{path}: {error}") from None
    return estimator
