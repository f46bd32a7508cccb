"""The name of a saved model must not promise another program's format."""

from pathlib import Path

from streamcl.errors import BadInput

_FOREIGN_FORMATS = {
    "ONNX": (".onnx", ".ort"),
    "PyTorch": (".pt", ".pth", ".pt2", ".pte", ".torchscript"),
    "TensorFlow": (".pb", ".tflite", ".keras"),
    "HDF5": (".h5", ".hdf5"),
    "pickle": (".pkl", ".pickle", ".joblib"),
    "safetensors": (".safetensors",),
    "TensorRT": (".engine", ".trt"),
    "Core ML": (".mlmodel", ".mlpackage"),
    "PMML": (".pmml",),
    "GGUF": (".gguf",),
    "JSON": (".json",),
    "CSV": (".csv",),
}


def check_model_suffix(path: Path | None) -> None:
    for name, suffixes in _FOREIGN_FORMATS.items():
        if path is not None and path.suffix.lower() in suffixes:
            raise BadInput(
                f"{path} names the format {name}, which streamcl cannot write; a model is saved "
                f"only as npz, for streamcl itself, so name it {path.with_suffix('.npz')}"
            )
