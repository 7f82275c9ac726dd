"""docs/contributing.md lists every private name of SQLAlchemy's or aiosqlite's that the package uses, and no other."""

import ast
import re

from .support import ROOT

# Named tuples and SQLAlchemy's rows begin their public names with an underscore.
_OF_NAMED_TUPLES = {"_asdict", "_fields", "_make", "_mapping", "_replace"}
_PRIVATE = re.compile(r"_[a-z]\w*")


def private_names(tree):
    """Those that a module takes from another object, and that it does not define for itself."""
    taken, own = set(), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            (own if ast.unparse(node.value) in ("self", "cls") else taken).add(node.attr)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "setattr", "hasattr"):
            taken.add(str(getattr(node.args[1], "value", "")))
        elif isinstance(node, ast.ImportFrom) and not node.level:
            taken.update(alias.name for alias in node.names)
    return set(filter(_PRIVATE.fullmatch, taken - own - _OF_NAMED_TUPLES))


def test_the_private_hooks_are_those_listed():
    package = ROOT / "hermes_orm"
    sources = {file.relative_to(package).as_posix(): file.read_text("utf-8") for file in package.rglob("*.py")}
    section = (ROOT / "docs/contributing.md").read_text("utf-8").split("## Private hooks")[1].split("\n#")[0]

    def is_ours(name, user):
        is_override = f"super().{name}(" in sources[user]  # Then the definition there is not the original.
        return any(f"def {name}(self" in source for file, source in sources.items() if file != user or not is_override)

    listed = set()
    for names, files in re.findall(r"^\| (`.*?) \| (.*?) \|", section, re.MULTILINE):
        listed |= {(file, name) for file in re.findall("`(.*?)`", files) for name in re.findall("`(.*?)`", names)}
    used = {(file, name) for file, source in sources.items() for name in private_names(ast.parse(source))}
    assert {(file, name) for file, name in used - listed if not is_ours(name, file)} == set()
    assert {(file, name) for file, name in listed if name not in sources[file]} == set()
