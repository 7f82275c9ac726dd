"""public_api.txt lists the names that the manual shows. To change or remove a line, add a step to CHANGELOG.md."""

import dataclasses
import inspect
import re

import hermes_orm
from hermes_orm import queries, testing, warehouse
from hermes_orm.cli import main

from .manual import PAGES
from .support import ROOT, run_python


def describe(name, thing):
    if inspect.isfunction(thing):
        signature = inspect.signature(thing)
        bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
        yield f"{name}{inspect.Signature(bare)}"
    elif inspect.isclass(thing):
        bases = [base.__name__ for base in thing.__bases__ if issubclass(base, Exception)]
        yield " is a ".join([name, *bases])
        members = set(vars(thing)) - {"registry", "type_annotation_map"}
        members |= {field.name for field in dataclasses.fields(thing)} if dataclasses.is_dataclass(thing) else set()
        for member in sorted(member for member in members if not member.startswith("_")):
            value = vars(thing).get(member)
            yield from describe(f"{name}.{member}", value if inspect.isfunction(value) else None)
    else:
        yield name


def public_api():
    for module in (hermes_orm, queries, testing, warehouse):
        for name in sorted({*module.__all__, "open"}) if module is hermes_orm else module.__all__:
            yield from describe(f"{module.__name__}.{name}", getattr(module, name))
    for builder in (
        queries.usage_by,
        queries.tool_stats,
        queries.skill_stats,
        queries.conversations,
        queries.message_counts,
    ):
        yield f"{builder.__name__}() selects {', '.join(builder().selected_columns.keys())}"
    for name, command in sorted(main.commands.items()):
        for parameter in command.params:
            choices = getattr(parameter.type, "choices", ())
            yield " ".join(["hermes-orm", name, *parameter.opts, *choices])


def test_names_signatures_and_flags_are_those_listed():
    assert list(public_api()) == (ROOT / "tests/public_api.txt").read_text("utf-8").splitlines()


def test_the_manual_shows_every_listed_name_and_flag():
    shown = set(re.findall(r"--[\w-]+|\w+", " ".join(page.read_text("utf-8") for page in PAGES)))
    names = re.findall(r"^hermes_orm[\w.]*\.(\w+)|^hermes-orm .*?(--[\w-]+)", "\n".join(public_api()), re.MULTILINE)
    assert {name or flag for name, flag in names} - shown == set()


def test_the_typed_script_runs(small, tmp_path):
    assert run_python(ROOT / "tests/typed_script.py", small, cwd=tmp_path) == "3\n"
