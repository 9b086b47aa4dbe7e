"""`rushlight run` and `alias_torch`, in an environment that also has the real PyTorch."""

import os
import signal
import sys
import textwrap

import pytest
import torch
from both import run_script
from processes import run_python, succeeded

import rushlight
from rushlight.torch_version import TorchVersion


@pytest.fixture
def run(tmp_path):
    def command(source, *arguments):
        (tmp_path / "program.py").write_text(textwrap.dedent(source))
        return run_python("-m", "rushlight", "run", *(arguments or ["program.py"]), cwd=tmp_path, timeout=120)

    return command


@pytest.mark.parametrize("form", [["program.py"], ["-m", "program"]])
def test_the_program_gets_its_arguments(run, form):
    source = "import sys, torch; print(__name__, torch.__name__, sys.argv[1:])"
    printed = succeeded(run(source, *form, "--help", "-m", "--", "a b"))
    assert printed == "__main__ rushlight ['--help', '-m', '--', 'a b']"


def test_the_program_ends_as_under_python(run):
    assert run("raise SystemExit(7)").returncode == 7
    assert run("import os, signal; os.kill(os.getpid(), signal.SIGTERM)").returncode == -signal.SIGTERM
    assert run("1 / 0").stderr.count("File ") == 1
    missing = run("", "absent.py")
    assert missing.returncode == 2 and "absent.py" in missing.stderr


def test_every_module_is_the_same_under_both_names(run):
    source = """
        import torch.nn.modules.conv, torch.autograd.gradcheck
        import importlib, pkgutil, rushlight
        for module in pkgutil.walk_packages(rushlight.__path__, "rushlight."):
            if not module.name.startswith(("rushlight._bench", "rushlight.__main__")):
                aliased = importlib.import_module(module.name.replace("rushlight", "torch", 1))
                assert aliased is importlib.import_module(module.name), module.name
                assert aliased.__spec__.name == module.name
        assert torch is rushlight and callable(torch.autograd.gradcheck)
    """
    succeeded(run(source))


def test_it_passes_for_pytorch(run):
    source = """
        import importlib.metadata, importlib.util
        assert importlib.util.find_spec("torch") is not None
        installed = importlib.metadata.version("torch")
        import torch
        assert installed == str(torch.__version__) and "torch" in importlib.metadata.packages_distributions()["torch"]
        print(installed, torch.float32, [torch.channels_last], torch.__version__ >= "2.9")
    """
    assert succeeded(run(source)) == "2.14.1+rushlight torch.float32 [torch.channels_last] True"


def test_an_unknown_name_is_an_ordinary_error(run):
    source = """
        import torch
        for statement in ("torch.nope", "torch.jit.nope", "torch.ops.nope", "import torch.nope",
                          "import torch._inductor.config", "from torch.nn import nope", "import torch.fx.nope"):
            try:
                exec(statement)
            except Exception as error:
                print(type(error).__name__)
    """
    expected = ["AttributeError"] * 3 + ["ModuleNotFoundError"] * 2 + ["ImportError", "ModuleNotFoundError"]
    assert succeeded(run(source)).split() == expected


CHILDREN = """
    import multiprocessing, subprocess, sys

    def describe(tensor):
        import torch
        return torch.__name__, isinstance(tensor, torch.Tensor)

    if __name__ == "__main__":
        {start}
        import torch
        for method in ("spawn", "forkserver", "fork"):
            with multiprocessing.get_context(method).Pool(1) as pool:
                assert pool.apply(describe, (torch.ones(1),)) == ("rushlight", True)
        subprocess.run([sys.executable, "-c", "import torch; print(torch.__name__)"], check=True, cwd="/")
"""


def test_children_inherit_the_alias(run):
    assert succeeded(run(CHILDREN.format(start="pass"))) == "rushlight"


def test_one_call_does_the_same(tmp_path):
    (tmp_path / "notebook.py").write_text(
        textwrap.dedent(CHILDREN.format(start="import rushlight; rushlight.alias_torch(); rushlight.alias_torch()"))
    )
    assert succeeded(run_python(tmp_path / "notebook.py")) == "rushlight"


def test_the_call_refuses_to_replace_a_pytorch_that_is_in_use():
    before = os.environ.get("PYTHONPATH"), list(sys.path)
    with pytest.raises(RuntimeError, match="already imported"):
        rushlight.alias_torch()
    assert sys.modules["torch"] is torch and (os.environ.get("PYTHONPATH"), sys.path) == before


def test_importing_rushlight_leaves_pytorch_alone():
    source = """
        import importlib.util, rushlight
        print(importlib.util.find_spec("torch").origin, rushlight.float32, hasattr(rushlight, "vmap"), sep="|")
    """
    assert run_script(source).split("|") == [torch.__file__, "rushlight.float32", "False"]


def test_the_version_compares_as_a_version():
    version = TorchVersion("2.14.1+rushlight")
    assert version > "2.9" and version >= (2, 14) and version < "2.100" and version == "2.14.1" and version != "2.14"
    assert version > "2.14.1.dev3" and version < "2.15.0a0" and version != "text"
