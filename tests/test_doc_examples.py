"""Runs the examples in the package's docstrings, and the Python blocks of the README and the pages under docs/.

A docstring's example may use `rushlight`, also by the name `torch`, without importing it. The blocks of a page run in
order and share their variables; one with `>>>` prompts must print what it shows. A block that is opened with
"```python notest" is left out.
"""

import doctest
import importlib
import pkgutil
import re
import textwrap
from pathlib import Path

import pytest

import rushlight
from rushlight import _C

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r"^ *```python *\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def docstring_examples():
    names = [module.name for module in pkgutil.walk_packages(rushlight.__path__, "rushlight.")]
    # A build in place leaves the core's shared library in the package, where it looks like an extension.
    compiled = ("rushlight._C", "rushlight.librushlight")
    modules = [rushlight, *(importlib.import_module(name) for name in names if name not in compiled)]
    tests = [test for module in modules for test in doctest.DocTestFinder().find(module)]
    # The finder passes over the extension's own kinds of callable.
    for owner in (_C, _C.ops, *(value for value in vars(_C).values() if isinstance(value, type))):
        for name, value in vars(owner).items():
            if isinstance(value.__doc__, str):
                tests.append(doctest.DocTestParser().get_doctest(value.__doc__, {}, name, None, 0))
    return [test for test in tests if test.examples]


def run_doctest(test, variables):
    report = []
    test.globs = variables
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    assert runner.run(test, out=report.append, clear_globs=False).failed == 0, "".join(report)


def run_page(page):
    text, variables = page.read_text(), {"__name__": "__main__"}
    for match in BLOCK.finditer(text):
        source, line = textwrap.dedent(match[1]), text.count("\n", 0, match.start(1))
        if re.search(r"^>>>", source, re.MULTILINE):
            run_doctest(doctest.DocTestParser().get_doctest(source, {}, page.name, str(page), line), variables)
        else:
            # The blank lines give a traceback the page's own line numbers.
            exec(compile("\n" * line + source, str(page), "exec"), variables)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    threads, dtype = rushlight.get_num_threads(), rushlight.get_default_dtype()
    rushlight.manual_seed(0)
    with rushlight.enable_grad(), rushlight.autograd.set_detect_anomaly(False):
        yield
    rushlight.set_num_threads(threads)
    rushlight.set_default_dtype(dtype)


@pytest.mark.filterwarnings("ignore:Error detected in")
@pytest.mark.parametrize("test", docstring_examples(), ids=lambda test: test.name)
def test_docstring(test):
    run_doctest(test, {"rushlight": rushlight, "torch": rushlight})


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: str(page.relative_to(ROOT))
)
def test_page(page):
    run_page(page)


def test_a_wrong_block_fails_unless_it_is_marked(tmp_path):
    page = tmp_path / "page.md"
    start = "```python\nx = 1\n```\n\n```python notest\n1 / 0\n```\n\n"
    page.write_text(start + "1. Item\n\n   ```python\n   >>> x + 1\n   2\n   ```\n")
    run_page(page)
    page.write_text(start + "```python\n>>> x + 1\n3\n```\n")
    with pytest.raises(AssertionError, match="line 10"):
        run_page(page)
    page.write_text(start + "```python\nx[0]\n```\n")
    with pytest.raises(TypeError):
        run_page(page)
