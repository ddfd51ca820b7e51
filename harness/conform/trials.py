"""The programs of a conformance run, each with its answer and what it exercises."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from harness.conform.claims import Claims
from harness.conform.coverage import features_of
from harness.conform.directed import Recipe, directed_recipes
from harness.conform.kit import Kit
from harness.conform.random_programs import random_recipe
from harness.core.errors import InputError
from harness.isa.program import Program
from harness.programs.draft import Draft

_MAX_DRAWS = 200


@dataclass(frozen=True)
class Trial:
    draft: Draft
    program: Program
    features: set[str]


def trial_of(draft: Draft, name: str, claims: Claims) -> Trial | None:
    """None unless the draft has one right answer, and needs no more than the device claims."""
    try:
        program = draft.finish(name)
    except InputError as error:
        if error.findings[0].kind == "bad-operation":
            raise
        return None
    features = features_of(program, claims)
    return Trial(draft, program, features) if all(map(claims.has, features)) else None


def directed_trials(claims: Claims, seed: int) -> Iterator[Trial]:
    for name, recipe in directed_recipes(claims):
        if trial := _follow(recipe, name, claims, f"{seed}/{name}"):
            yield trial


def random_trial(claims: Claims, seed: int, number: int) -> Trial:
    name = f"random-{seed}-{number}"
    draws = (_follow(random_recipe, name, claims, f"{name}/{draw}") for draw in itertools.count())
    for trial in filter(None, itertools.islice(draws, _MAX_DRAWS)):
        return trial
    raise InputError(
        f"no random program fits the buffers of {claims.config}",
        "use larger buffers, or --count 0 for the directed tests alone",
    )


def _follow(recipe: Recipe, name: str, claims: Claims, seed: str) -> Trial | None:
    kit = Kit(claims, seed)
    try:
        recipe(kit)
    except InputError:  # It does not fit this config's buffers.
        return None
    return trial_of(kit.draft(serial=kit.serial, skew=kit.fetch_skew), name, claims)
