import ast
import re
from graphlib import TopologicalSorter

import pytest

from grant_webhook.aws.connection import Aws
from tests.support import ROOT

PACKAGE = ROOT / "src/grant_webhook"

# A module may import only from its own package, and from the layers after its own.
LAYERS = [
    {"cli"},
    {"console", "local", "doctor", "testing"},
    {"lambdas", "asgi"},
    {"importing"},
    {"replay", "records"},
    {"ledger"},
    {"attention"},
    {"connecting", "deploy"},
    {"lookup"},
    {"operations", "rows"},
    {"pipeline"},
    {"delivery"},
    {"aws"},
    {"receiver", "consumer", "seen", "contract"},
    {"sources", "events", "net", "build"},
    {"gate", "words"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_run_one_way():
    upward = []
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        used = {name.split(".")[1] for name in imports_of(path) if name.startswith("grant_webhook.")} - {own}
        upward += [(path.name, other) for other in used if DEPTH[other] <= DEPTH[own]]
    assert upward == []


@pytest.mark.parametrize("handler", ["receive", "dispatch", "publish", "deliver"])
def test_a_function_that_handles_events_imports_none_of_the_operators_commands(handler):
    used = {name.split(".")[1] for name in imports_of(PACKAGE / f"lambdas/{handler}.py") if "grant_webhook." in name}
    assert [name for name in used - {"lambdas"} if DEPTH[name] < DEPTH["pipeline"]] == []


def test_no_modules_import_each_other_in_a_circle():
    """An import inside a function, or for types only, counts too."""
    paths = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}
    graph = {
        module: {name for used in imports_of(path) for name in (used, used.rpartition(".")[0]) if name in paths}
        for module, path in paths.items()
    }
    assert "grant_webhook.aws.connection" in graph["grant_webhook.aws.stack"]
    TopologicalSorter(graph).prepare()  # Its error lists the circle.


def test_only_the_aws_package_knows_a_wire_format():
    """`local` plays AWS, and the two library modules work on their caller's own client."""
    exempt = {"aws", "local", "seen.py", "consumer.py"}
    services = "|".join(Aws.__annotations__)
    raw = re.compile(rf'\baws\.(call|client|{services})[(.]|\["S"\]|^\s*(import|from) boto', re.MULTILINE)
    assert raw.search((PACKAGE / "aws/stack.py").read_text())
    paths = (path for path in PACKAGE.rglob("*.py") if path.relative_to(PACKAGE).parts[0] not in exempt)
    assert [f"{path.name}: {found[0]}" for path in paths if (found := raw.search(path.read_text()))] == []


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_every_link_in_the_manual_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
