import dataclasses
import os
from pathlib import Path

import pytest

from harness.core.errors import InputError
from harness.isa.config import Config
from harness.rtl import build, simulator
from harness.rtl.design import Rtl
from harness.rtl.verilator import find_verilator
from tests.targets.tsim.puppet import Action, copy_puppet, open_puppet, printed


@pytest.fixture
def rebuilds(tmp_path, monkeypatch):
    """Whether asking for the simulator compiles one. Verilator still reads the design."""
    verilator, built = find_verilator(), []
    source, early = copy_puppet(tmp_path / "rtl"), tmp_path / "early"
    early.mkdir()
    monkeypatch.setenv("VTA_HARNESS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(build, "build_simulator", lambda *_, **__: built.append(1))

    def ask(version=verilator.version, config=Config(), defines=None):  # noqa: B008
        built.clear()
        rtl = Rtl([source], includes=[early], defines=defines or {})
        simulator.get_simulator(dataclasses.replace(verilator, version=version), rtl, config)
        return bool(built)

    assert ask()
    return ask


@pytest.mark.parametrize("name", ["puppet.sv", "puppet_greeting.svh", "puppet_rom.hex"])
def test_an_edit_rebuilds_once_and_undoing_it_does_not(rebuilds, name):
    path = Path("rtl", name)
    original, times = path.read_text(), path.stat()
    path.write_text(original + "// edited\n")
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert rebuilds()
    assert not rebuilds()
    path.write_text(original)
    assert not rebuilds()


@pytest.mark.parametrize(
    "change", [{"defines": {"FAST": "1"}}, {"version": "5.999"}, {"config": Config(log_block=5)}]
)
def test_defines_verilator_and_the_config_are_inputs(rebuilds, change):
    assert rebuilds(**change)
    assert not rebuilds(**change)


def test_a_new_file_that_shadows_an_include_rebuilds(rebuilds):
    Path("early/puppet_greeting.svh").write_text('`define GREETING "first"\n')
    assert rebuilds()


def test_nothing_else_rebuilds_or_even_starts_verilator(rebuilds, monkeypatch):
    Path("rtl/puppet.sv").touch()
    Path("rtl/unused.svh").write_text("// not included\n")
    monkeypatch.chdir("early")
    monkeypatch.setattr(simulator, "inspect", None)
    assert not rebuilds()


def test_a_profile_names_the_design_and_edits_take_effect(tmp_path):
    source = copy_puppet(tmp_path / "my désign")
    (tmp_path / "headers").mkdir()
    header = source.with_name("puppet_greeting.svh").rename("headers/puppet_greeting.svh")
    header.write_text("`define GREETING `WORD\n")
    source.with_name("puppet_rom.hex").write_text("77\n00\n")
    Path("mine.toml").write_text(
        'kind = "tsim"\ndialect = "chisel"\n[rtl]\nsources = ["my désign/*.sv"]\n'
        'top = "puppet"\nincludes = ["headers"]\ndefines = [\'WORD="olá"\']\n'
    )
    greeting = printed("greeting", Action.GREET, source=None, board="mine.toml")
    assert greeting == [["olá", "77", "0"]]


def test_a_missing_readmem_file_is_bad_input(tmp_path):
    source = copy_puppet(tmp_path / "rtl")
    source.with_name("puppet_rom.hex").unlink()
    with pytest.raises(InputError, match=r"puppet_rom\.hex"), open_puppet(source) as puppet:
        puppet.run(Action.GREET)
