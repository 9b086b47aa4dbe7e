"""The manual's links lead somewhere, and the generated reference has what is public."""

import re
from pathlib import Path

import pytest
import write_reference

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def without_blocks(text):
    return re.sub(r"^ *```.*?^ *```", "", text, flags=re.MULTILINE | re.DOTALL)


def links(text):
    prose = re.sub(r"`[^`]*`", "", without_blocks(text))
    return [target for target in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in target]


def anchors(text):
    """Those that are spelled out, and those that GitHub makes of headings."""
    headings = re.findall(r"^#+ (.*)", without_blocks(text), re.MULTILINE)
    made = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
    return made | set(re.findall(r'<a id="(.*?)">', text))


def dead_links(pages):
    known = {path: anchors(text) for path, text in pages.items()}
    dead = []
    for page, text in pages.items():
        for link in links(text):
            name, _, anchor = link.partition("#")
            target = (page.parent / name).resolve() if name else page
            if not (anchor in known.get(target, ()) if anchor else target in known or target.exists()):
                dead.append(f"{page.name}: {link}")
    return dead


@pytest.fixture(scope="module")
def reference():
    return write_reference.pages()


def test_the_manual_has_no_dead_link():
    assert dead_links({page.resolve(): page.read_text() for page in PAGES}) == []


def test_a_dead_link_is_found(tmp_path):
    pages = {
        tmp_path / "a.md": "# A\n[1](b.md) [2](b.md#the-fit-loop) [3](#a) [4](c.md) [5](b.md#comment) `x[0](y)`",
        tmp_path / "b.md": "## The `fit` loop\n```sh\n# comment\n```\n[6](#a)",
    }
    assert dead_links(pages) == ["a.md: c.md", "a.md: b.md#comment", "b.md: #a"]


def test_the_readme_leads_to_every_page():
    listed = {link.partition("#")[0] for link in links((ROOT / "README.md").read_text())}
    assert {str(page.relative_to(ROOT)) for page in PAGES} - listed == {"README.md"}


def test_the_reference_has_no_dead_link(reference, tmp_path):
    assert dead_links({tmp_path / name: text for name, text in reference.items()}) == []


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("rushlight.md", "max(Tensor input, int dim, bool keepdim=False) -> (values, indices)\n```\n\nThe largest"),
        ("rushlight.md", "```python\nnumpy(*, force=False)\n```\n\nA NumPy array"),
        ("rushlight.md", "`Tensor.shape`\n\nThe size of each dimension."),
        ("rushlight.linalg.md", "```text\nsvd(Tensor A"),
        ("rushlight.nn.md", "Linear(in_features, out_features, bias=True, device=None, dtype=None)"),
        ("rushlight.nn.modules.linear.md", "[`Linear`](rushlight.nn.md#rushlight.nn.Linear)"),
        ("rushlight.metrics.md", "```pycon\n>>> accuracy = "),
        ("rushlight.onnx.md", "```python\nload("),
        ("commands.md", "usage: rushlight im2rec"),
    ],
)
def test_the_reference_describes_each_kind_of_thing(reference, page, text):
    assert text in reference[page]


def test_signs_in_docstrings_are_not_taken_for_markup():
    assert write_reference.escaped("a*b * c, <name>, x < y and `*args`") == r"a\*b * c, \<name>, x < y and `*args`"
