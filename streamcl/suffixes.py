"""The name of a saved model must not promise another program's format."""

from pathlib import Path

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


def misleading_suffix(path: Path) -> str | None:
    """What is wrong with the name, if anything."""
    for name, suffixes in _FOREIGN_FORMATS.items():
        if path.suffix.lower() in suffixes:
            return (
                f"{path} names the format {name}, and a model is saved as npz; name it "
                f"{path.with_suffix('.npz')}, or for ONNX use to_onnx or streamcl export"
            )
    return None
