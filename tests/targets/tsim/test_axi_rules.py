import pytest

from tests.targets.tsim.puppet import FIXED, PAGE, RESERVED, WRAP, Action, Quirk

BOTH_WAYS = pytest.mark.parametrize("action", [Action.READ, Action.WRITE], ids=["read", "write"])


@BOTH_WAYS
@pytest.mark.parametrize(
    ("quirk", "words"),
    [
        (Quirk.DROP_ADDRESS, "valid dropped"),
        (Quirk.MOVE_ADDRESS, "addr changed"),
        (Quirk.CHANGE_LENGTH, "len changed"),
    ],
)
def test_an_address_must_hold_until_ready(puppet, action, quirk, words):
    finding = puppet.fails(action, quirk, bursts=2)
    assert finding.kind == "axi-unstable"
    assert f"unstable {action.name.lower()} address" in finding.message
    assert words in finding.message


@pytest.mark.parametrize(
    ("quirk", "words"),
    [
        (Quirk.DROP_DATA, "w_valid dropped"),
        (Quirk.CHANGE_DATA, "w_data changed from 0x01010101 to 0x01010100"),
        (Quirk.CHANGE_STROBES, "w_strb changed"),
    ],
)
def test_write_data_must_hold_until_ready(puppet, quirk, words):
    finding = puppet.fails(Action.WRITE, quirk)
    assert finding.kind == "axi-unstable"
    assert f"unstable write data: {words}" in finding.message
    assert finding.details["address"] == puppet.memory.address


def test_a_byte_that_is_not_written_may_change(puppet):
    assert puppet.run(Action.WRITE, Quirk.CHANGE_DATA, strobes=0b1110).cycles


@pytest.mark.parametrize(
    ("quirk", "words"),
    [(Quirk.EARLY_LAST, "high on beat 1 of 4"), (Quirk.NO_LAST, "low on beat 4 of 4")],
)
def test_last_must_match_the_length(puppet, quirk, words):
    finding = puppet.fails(Action.WRITE, quirk)
    assert finding.kind == "axi-burst"
    assert f"w_last is {words}" in finding.message


@BOTH_WAYS
@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"beats": 65}, "limit of 64"),
        ({"beats": 17, "kind": FIXED}, "limit of 16"),
        ({"beats": 3, "kind": WRAP}, "2, 4, 8 or 16 beats"),
        ({"kind": WRAP, "offset": 2}, "must be aligned"),
        ({"kind": RESERVED}, "reserved burst type"),
        ({"size": 3}, "wider than the 4-byte bus"),
    ],
)
def test_malformed_bursts(puppet, action, fields, words):
    finding = puppet.fails(action, **fields)
    assert finding.kind == "axi-burst"
    assert words in finding.message


def test_strobes_stay_within_the_beat(puppet):
    assert "strobe of byte 0 on beat 1" in puppet.fails(Action.WRITE, offset=2).message


@BOTH_WAYS
def test_a_burst_may_end_at_a_page_boundary_but_not_cross_it(puppet, action):
    assert puppet.run(action, beats=64, offset=PAGE - 256).cycles > 64
    finding = puppet.fails(action, beats=64, offset=PAGE - 252)
    assert finding.kind == "axi-boundary"
    assert f"4 KiB boundary at {puppet.memory.address + PAGE:#x}" in finding.message


@BOTH_WAYS
@pytest.mark.parametrize("offset", [-16, 2 * PAGE, -(1 << 31)])
def test_a_stray_access_has_its_cycle_and_address(puppet, action, offset):
    finding = puppet.fails(action, offset=offset)
    address, cycle = puppet.memory.address + offset, finding.details["cycle"]
    assert finding.kind == "stray-access"
    assert finding.details["address"] == address
    assert 0 < cycle < 20
    assert f"cycle {cycle}:" in finding.message
    assert f"{address:#010x}" in finding.message
