"""A design that does not fit the bench is not called wrong."""

from pathlib import Path

import pytest

from harness.core.errors import InputError
from harness.isa.config import Config
from harness.isa.instructions import Finish
from tests.targets.tsim.puppet import PUPPET, Action, open_puppet, order

OFFSET = 0x1000_0000


@pytest.mark.parametrize(
    ("action", "symptom"),
    [
        (Action.IDLE, "nothing has moved"),
        (Action.GREET, "says that it is done"),
        (Action.DEAF, "saw no aw_ready"),
    ],
)
def test_a_design_that_never_fetches_is_bad_input(action, symptom):
    count = int(action) or 16  # The puppet takes the low four bits as its action.
    with open_puppet(hang_cycles=500) as puppet:
        program = Config().encoding.encode([Finish()] * count)
        puppet.device.write(puppet.memory, memoryview(program))
        with pytest.raises(InputError, match="top or the registers are probably") as caught:
            puppet.device.run(puppet.memory.address, count)
    assert caught.value.findings[0].kind == "rtl-no-fetch"
    assert symptom in str(caught.value)


def profile(offset):
    lines = ['kind = "tsim"', 'dialect = "chisel"', f'rtl.sources = ["{PUPPET}"]']
    Path("mine.toml").write_text("\n".join([*lines, f"bench.address_offset = {offset}"]))
    return "mine.toml"


def test_a_stated_offset_is_taken_off_every_address():
    with open_puppet(None, board=profile(hex(OFFSET))) as puppet:
        puppet.run(Action.WRITE, offset=OFFSET, beats=1)
        assert puppet.device.read(puppet.memory)[:8] == bytes([1, 1, 1, 1, 1, 0, 0, 0])


def test_the_offset_of_the_first_fetch_is_named():
    with (
        open_puppet(None, board=profile(-OFFSET)) as puppet,
        pytest.raises(InputError, match=r"set address_offset = 0x0 in the profile's \[bench\]"),
    ):
        puppet.device.run(puppet.memory.address, order(Action.READ))


@pytest.mark.parametrize(("offset", "words"), [(OFFSET, "plus"), (-OFFSET, "minus")])
def test_a_later_stray_names_the_buffer_that_it_is_a_round_distance_from(puppet, offset, words):
    finding = puppet.fails(Action.WRITE, offset=offset)
    assert finding.kind == "stray-access"
    assert (
        f"{puppet.memory.address:#x}, which is in a buffer, {words} 0x10000000" in finding.message
    )


def test_an_offset_is_whole_pages():
    with pytest.raises(InputError, match="multiple of 4096"), open_puppet(None, board=profile(8)):
        pass
