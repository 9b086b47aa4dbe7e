"""Every row of tests/operators, for the tests that go through them all in another way."""

import functools
import importlib.util
import pathlib


@functools.cache
def all_rows():
    rows = []
    for path in sorted((pathlib.Path(__file__).parent / "operators").glob("test_*.py")):
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        for test in list(vars(module).values()):
            rows += getattr(test, "rows", ())
    return rows
