"""Unmodified models of timm and transformers can be exported to ONNX. `exported_cases.py` has the program."""

import os
import subprocess
import sys
from pathlib import Path

import rushlight

HERE = Path(__file__).parent
LIBRARIES = Path(os.environ.get("LIBRARY_FOLDER", HERE.parents[1] / "build/libraries"))


def test_exported_models_give_the_same_results():
    path = os.pathsep.join(map(str, [Path(rushlight.__file__).parents[1], HERE.parent, LIBRARIES]))
    command = [sys.executable, "-m", "rushlight", "run", HERE / "exported_cases.py"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
