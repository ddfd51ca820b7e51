import tomllib

from benchmarks.mutant_builds import REFERENCE
from benchmarks.mutation_score import SEED, SURVIVORS
from benchmarks.rtl_edits import sample


def test_a_seed_fixes_the_mutants_and_each_changes_the_source():
    edits = sample(REFERENCE, SEED)
    assert edits == sample(REFERENCE, SEED) != sample(REFERENCE, SEED + 1)
    sources = {path.name: path.read_text() for path in REFERENCE.glob("*.sv")}
    assert {edit.file for edit in edits} == sources.keys()
    assert all(edit.applied(sources[edit.file]) != sources[edit.file] for edit in edits)


def test_each_reason_is_for_a_mutant_of_the_published_seed():
    """After an edit of the RTL, run `make mutation` and judge its survivors again."""
    names = {edit.name for edit in sample(REFERENCE, SEED)}
    for reasons in tomllib.loads(SURVIVORS.read_text()).values():
        assert reasons.keys() <= names
        assert all(reasons.values())
