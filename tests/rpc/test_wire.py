import io
import json
import struct

import pytest

from harness.agent import wire
from tests.support import SHARED

TRANSCRIPT = SHARED / "facts" / "tvm-rpc-transcript.jsonl"


def channel(data):
    stream = io.BytesIO(data)
    return wire.Channel(lambda count: stream.read(min(count, 3)), None)


def test_every_kind_of_value_survives_a_round_trip():
    device, dtype = wire.DLDevice(12, 0), wire.DType(0, 8, 1)
    values = [None, -5, 1 << 63, 2.5, True, "é", b"\0\1", device, dtype]
    values += [wire.Handle(1), wire.ModuleHandle(2), wire.FunctionHandle(3)]
    values.append(wire.Tensor(7, device, dtype, (2, 3), 16))
    read = wire.Reader(wire.pack_values(values)).values()
    assert [(type(value), value) for value in read] == [(type(value), value) for value in values]


def test_a_call_result_is_tagged_as_tvm_tags_it():
    stock = "02000000000000000000000000000000000000002a00000000000000"
    assert wire.pack_values(wire.tag_result(42)).hex() == stock


def test_heartbeats_are_skipped_and_the_end_of_the_stream_is_clean():
    packets = channel(bytes(16) + struct.pack("<Qi", 4, wire.Code.SHUTDOWN) + bytes(8))
    assert packets.receive()[0] == wire.Code.SHUTDOWN
    assert packets.receive() is None


@pytest.mark.parametrize("length", [3, 1 << 40])
def test_an_impossible_length_is_refused_before_reading(length):
    with pytest.raises(wire.ProtocolError, match="are allowed"):
        channel(struct.pack("<Q", length)).receive()


@pytest.mark.skipif(not TRANSCRIPT.exists(), reason="needs the recorded exchange in ../shared")
def test_a_stock_exchange_decodes_and_encodes_to_the_same_bytes():
    packets = [
        bytes.fromhex(json.loads(line)["hex"]) for line in TRANSCRIPT.read_text().splitlines()
    ]
    assert channel(packets[0]).receive_key() == "client:"
    compared = 0
    for code, body in (channel(packet).receive() for packet in packets[2:]):
        if code in (wire.Code.RETURN, wire.Code.EXCEPTION) or code >= wire.Code.GET_GLOBAL:
            assert wire.pack_values(body.values()) == body.body
            compared += 1
    assert compared > 20
