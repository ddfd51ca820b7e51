import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.isa.config import Config
from harness.isa.instructions import Alu, Load, Memory, MicroOp, Store
from harness.isa.survey import Stream
from tests.support import CONFIGS

PUBLISHED_BITS = [
    ("0.0.2", "mem", {"memory_type": (7, 9), "sram_base": (10, 25), "dram_base": (26, 57)}),
    ("0.0.1", "mem", {"memory_type": (7, 8), "sram_base": (9, 24), "dram_base": (25, 56)}),
    ("0.0.2", "mem", {"y_size": (64, 79), "x_stride": (96, 111), "x_pad_1": (124, 127)}),
    ("0.0.2", "alu", {"alu_opcode": (108, 110), "use_imm": (111, 111), "imm": (112, 127)}),
    ("0.0.1", "alu", {"alu_opcode": (108, 109), "use_imm": (110, 110), "imm": (111, 126)}),
    (
        "0.0.2",
        "gemm",
        {"uop_end": (21, 34), "dst_factor_out": (64, 74), "wgt_factor_in": (118, 127)},
    ),
    ("0.0.2", "uop", {"dst": (0, 10), "src": (11, 21), "wgt": (22, 31)}),
]


@pytest.mark.parametrize(("isa", "layout", "bits"), PUBLISHED_BITS)
def test_fields_stand_where_the_hardware_has_them(isa, layout, bits):
    fields = Config(isa=isa).encoding.layouts[layout]
    assert {name: (fields[name].offset, sum(fields[name][:2]) - 1) for name in bits} == bits


@settings(derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(CONFIGS.values())), st.binary(min_size=16, max_size=16))
def test_any_instruction_survives_a_round_trip(config, word):
    decoded = config.encoding.decode(word)
    assert config.encoding.decode(config.encoding.encode(decoded)) == decoded


@pytest.mark.parametrize("instruction", [Load(x_pad_0=16), Load(x_size=-1), Alu(imm=1 << 15)])
def test_a_value_that_does_not_fit_is_never_truncated(instruction):
    with pytest.raises(ValueError, match="it holds"):
        Config().encoding.encode([instruction])


def test_micro_ops_round_trip():
    encoding, op = Config().encoding, MicroOp(2047, 5, 1023)
    assert encoding.decode_micro_op(int.from_bytes(encoding.encode_micro_ops([op]), "little")) == op


@pytest.mark.parametrize("isa", ["0.0.1", "0.0.2"])
def test_relocation_counts_in_each_instructions_own_elements(isa):
    config = Config(isa=isa)
    program = [Load(memory_type=memory, dram_base=1) for memory in list(Memory)[:4]]
    stream = Stream(config, config.encoding.encode([*program, Store(dram_base=1), Alu(imm=-1)]))
    *transfers, alu = config.encoding.decode(stream.relocated(0x8000_0000))
    assert [each.dram_base for each in transfers] == [2**31 // n + 1 for n in (4, 256, 16, 64, 16)]
    assert alu == Alu(imm=-1)
