"""Unmodified models of timm and transformers can be exported to ONNX. `exported_cases.py` has the program."""

import os
from pathlib import Path

from processes import python_environment, run_python, succeeded

HERE = Path(__file__).parent
LIBRARIES = Path(os.environ.get("LIBRARY_FOLDER", HERE.parents[1] / "build/libraries"))


def test_exported_models_give_the_same_results():
    variables = python_environment(HERE.parent, LIBRARIES)
    succeeded(run_python("-m", "rushlight", "run", HERE / "exported_cases.py", env=variables))
