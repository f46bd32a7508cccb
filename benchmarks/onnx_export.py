"""An exported model in onnxruntime, beside the library with no short-term correction.

python -m benchmarks.onnx_export [DATA]

Agreement is the share of equal classes, or the largest gap as a share of the target's spread.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat

import numpy as np
import onnxruntime

from benchmarks.accuracy.data import Stream, parser_for, print_table, streams
from streamcl import Classifier, Regressor


def compared(stream: Stream, path: Path) -> list[str]:
    model = (Classifier if stream.classes else Regressor)(correction=False)
    model.learn_many(stream.xs, stream.ys)
    model.to_onnx(path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    metadata = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    x = np.array([[x[name] for name in metadata["features"]] for x in stream.xs], float)
    outputs, expected = session.run(None, {"x": x})[0], model.predict_many(stream.xs)
    if stream.classes:
        agreement = f"{np.mean(np.array(metadata['classes'])[outputs.argmax(1)] == expected):.2%}"
    else:
        agreement = f"{abs(outputs[:, 0] - expected).max() / np.std(stream.ys):.0e}"
    seconds = min(repeat(lambda: session.run(None, {"x": x[:1]}), number=200, repeat=10)) / 200
    return [agreement, f"{1e6 * seconds:.0f}"]


def main() -> None:
    folder = parser_for(__doc__, needs_data=False).parse_args().data
    with TemporaryDirectory() as home:
        both = [*streams(folder), *streams(folder, regression=True)]
        rows = [[name, *compared(stream, Path(home, "m.onnx"))] for name, stream in both]
    print_table(["Stream", "Agreement", "µs for one row"], rows)


if __name__ == "__main__":
    main()
