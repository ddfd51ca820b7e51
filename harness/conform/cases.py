"""The programs of a conformance run, each with its answer and what it exercises."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from harness.conform.capabilities import Capabilities
from harness.conform.coverage import features_of
from harness.conform.directed import Recipe, directed_recipes
from harness.conform.random_programs import random_recipe
from harness.conform.seeded_builder import SeededBuilder
from harness.core.errors import InputError
from harness.isa.program import Program
from harness.programs.draft import Draft

_MAX_DRAWS = 200


@dataclass(frozen=True)
class ConformCase:
    draft: Draft
    program: Program
    features: set[str]


def case_of(draft: Draft, name: str, capabilities: Capabilities) -> ConformCase | None:
    """None unless the draft has one right answer, and needs no more than the device claims."""
    try:
        program = draft.finish(name)
    except InputError as error:
        if error.findings[0].kind == "bad-operation":
            raise
        return None
    features = features_of(program, capabilities)
    return ConformCase(draft, program, features) if all(map(capabilities.has, features)) else None


def directed_cases(capabilities: Capabilities, seed: int) -> Iterator[ConformCase]:
    for name, recipe in directed_recipes(capabilities):
        if case := _follow(recipe, name, capabilities, f"{seed}/{name}"):
            yield case


def random_case(capabilities: Capabilities, seed: int, number: int) -> ConformCase:
    name = f"random-{seed}-{number}"
    draws = (
        _follow(random_recipe, name, capabilities, f"{name}/{draw}") for draw in itertools.count()
    )
    for case in filter(None, itertools.islice(draws, _MAX_DRAWS)):
        return case
    raise InputError(
        f"no random program fits the buffers of {capabilities.config}",
        "use larger buffers, or --count 0 for the directed tests alone",
    )


def _follow(recipe: Recipe, name: str, capabilities: Capabilities, seed: str) -> ConformCase | None:
    builder = SeededBuilder(capabilities, seed)
    try:
        recipe(builder)
    except InputError:  # It does not fit this config's buffers.
        return None
    return case_of(
        builder.draft(serial=builder.serial, skew=builder.fetch_skew), name, capabilities
    )
