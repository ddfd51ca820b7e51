"""Each shell check finds its kind of fault, and passes what the specifications allow."""

import itertools
import random
import re
import shlex
import shutil
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.mutant_builds import REFERENCE, TOP, VARIABLE, write_together
from harness import api
from harness.conform import suite
from harness.conform.capabilities import Capabilities
from harness.conform.cases import cases_of
from harness.conform.conditions import POWER_UPS, conditions, shell_checks
from harness.conform.coverage import unreachable_features
from harness.conform.directed import directed_recipes
from harness.conform.shell_programs import shell_programs
from harness.isa.dialects import Dialect
from harness.isa.survey import Stream
from harness.lab.resolve import resolve
from harness.settings.options import ShellCheck
from sim.bench.placement import BASES, place
from tests.support import cli

CLAIMS = Capabilities(api.Config(), Dialect.CHISEL)
PROGRAMS = [case.program for case in cases_of(shell_programs(1), CLAIMS, 0)]
TRIP_RECIPES = [each for each in shell_programs(0) if each[0] == "round-trip"]
ROUND_TRIP = [case.program for case in cases_of(TRIP_RECIPES, CLAIMS, 0)]
DRY, WAITING = "buffered == '0", "{store_waiting.prev, compute_waiting, load_waiting.next};"
STALE = f"insn_count_i > 1 ? 4'b1000 : {WAITING[:-1]}"
REQUEST = "left_q != '0 && reader_idle && 32'(buffered) <= FifoDepth - GroupInsns;"
# By name: the module, the text that leads to an expression, that expression, and another for it.
EDITS = {
    "valid-in-reset": ("registers", "r_valid_o <= ", "1'b0;", "r_valid_o"),
    "hasty-response": ("registers", "else if (", "b_ready_i)", "1'b1"),
    "second-address": ("registers", "aw_ready_o = ", "!w_ready_o && !b_valid_o;", "1'b1"),
    "one-strobe": ("registers", "if (", "w_strb_i[lane])", "w_strb_i[lane] || lane == 1"),
    "reserved-cache": ("shell", "ar_bits_cache  = ", "Cacheable;", "4'b1100"),
    "uncached-read": ("shell", "ar_bits_cache  = ", "Cacheable;", "4'b0011"),
    "unshared-write": ("shell", "aw_bits_user   = ", "1'b1;", "1'b0"),
    "non-secure-read": ("shell", "ar_bits_prot   = ", "'0;", "3'b010"),
    "other-region": ("shell", "aw_bits_region = ", "'0;", "4'd8"),
    "exclusive": ("shell", "aw_bits_lock   = ", "'0;", "2'd1"),
    "locked": ("shell", "ar_bits_lock   = ", "'0;", "2'd2"),
    "other-write-id": ("shell", "aw_bits_id   = ", "'0;", "8'd3"),
    "restless-user": ("shell", "ar_bits_user   = ", "1'b1;", "io_mem_ar_ready"),
    "no-allocate": ("shell", "aw_bits_cache  = ", "Cacheable;", "4'b0110"),
    "privileged": ("shell", "aw_bits_prot   = ", "'0;", "3'b101"),
    "fetch-apart": ("shell", "ar_bits_region = ", "'0;", "4'(io_mem_ar_bits_id == 8'd4)"),
    "count-bit": ("fetch", "left_q <= ", "count_i;", "count_i & ~(32'd1 << 26)"),
    "count-left": ("fetch", "left_q  <= ", "left_q - group;", "32'(20'(left_q - group))"),
    "dry-start": ("fetch", "idle_o  = ", "left_q == '0 && reader_idle && buffered == '0;", DRY),
    "mute-waiting": ("core", "assign waiting_o = ", WAITING, f"{WAITING[:-1]} & 4'b0111"),
    "stale-waiting": ("core", "assign waiting_o = ", WAITING, STALE),
    "count-zero": ("fetch", "assign request = ", REQUEST, f"17'(left_q) != '0 && {REQUEST[:-1]}"),
    "full-as-empty": ("fetch", "assign request = ", REQUEST, REQUEST[:-1].replace("32'", "8'")),
    "other-qos": ("shell", "ar_bits_qos    = ", "'0;", "4'd9"),
    "slow-cycles": ("registers", "values_q[RegCycles]    <= ", "cycles_q;", "cycles_q / 2"),
    "lost-write": ("registers", "[RegAccWrites] <= ", "acc_writes_q;", "acc_writes_q - 1"),
    "still-busy": ("registers", "values_q[RegControl]   <= ", "Done;", "Done | 8"),
    "address-line": ("shell", "aw_bits_addr = ", "aw_burst.addr;", "aw_burst.addr | 1 << 31"),
    "no-base": ("core", ".base_i     (", "bases_i.out)", "32'd0"),
    "eager-start": ("shell", ".can_start_i  (", "can_start)", "1'b1"),
    "loop-reset": ("loop", "    if (", "rst_i)", "1'b0"),
}


@pytest.fixture(scope="module")
def edited_rtl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("edited")
    write_together([], folder)
    choices = defaultdict(str)
    for number, (module, lead, old, new) in enumerate(EDITS.values(), 1):
        choices[module, lead, old] += f"vta_pkg::mutant == {number} ? ({new}) : "
    for (module, lead, old), choice in choices.items():
        path = folder / f"vta_{module}.sv"
        assert lead + old in path.read_text()
        edited = f"{lead}{choice}({old[:-1]}){old[-1]}"
        path.write_text(path.read_text().replace(lead + old, edited, 1))
    return folder


@pytest.fixture
def edited(edited_rtl, monkeypatch):
    def device(name, **options):
        monkeypatch.setenv(VARIABLE, str(list(EDITS).index(name) + 1))
        tsim = api.TsimOptions(rtl=[edited_rtl], top=TOP, **options)
        return api.DeviceOptions(board="tsim", tsim=tsim, no_locate=True)

    return device


@pytest.mark.parametrize(
    ("name", "check", "words"),
    [
        ("valid-in-reset", "handshakes", "r_valid is high in reset"),
        ("hasty-response", "handshakes", "b_valid dropped"),
        ("second-address", "handshakes", "saw no b_valid"),
        ("reserved-cache", "attributes", "has the reserved cache 0xc"),
        ("uncached-read", "attributes", "only one is cacheable"),
        ("unshared-write", "attributes", "only one is coherent on a Zynq's ACP"),
        ("non-secure-read", "attributes", "only one is secure"),
        ("other-region", "attributes", "different regions"),
        ("exclusive", "attributes", "is exclusive, so it must be"),
        ("locked", "attributes", "is locked"),
        ("mute-waiting", "debug-pins", "is 0000, not 1000, while store waits for compute"),
        ("stale-waiting", "debug-pins", "the run is over, but the debug pins disagree"),
        ("count-zero", "long-programs", "after 0 of 131072"),
        ("count-bit", "long-programs", "after 0 of 67108864 (0x4000000) instructions"),
        ("count-left", "long-programs", "after 160 of 1048736"),
        ("dry-start", "early-start", "first ran, on a stalling bus, a FINISH"),
        ("one-strobe", "read-back", "with the strobes 0101"),
        ("still-busy", "read-back", "(control) reads as 0xa"),
        ("slow-cycles", "counters", "(cycles) reads as"),
        ("lost-write", "counters", "(acc_writes) reads as"),
        ("address-line", "addresses", "stray access: the write burst"),
        ("no-base", "bases", "stray access: the write burst"),
        ("eager-start", "early-start", "--without early-start"),
    ],
)
def test_a_check_finds_its_fault(edited, name, check, words):
    report = api.replay(PROGRAMS[:6] + ROUND_TRIP, edited(name, init_bit=1, shell_check=[check]))
    assert report.exit_code == 1
    assert words in report.findings[0].message


@pytest.mark.parametrize(
    "name", ["other-qos", "no-allocate", "privileged", "fetch-apart", "other-write-id"]
)
def test_a_legal_difference_passes_every_check(edited, name):
    report = api.replay(PROGRAMS + ROUND_TRIP, edited(name, shell_check=list(ShellCheck)))
    assert report.ok, report.findings


def test_a_blocked_queue_fills_fetchs_buffer_to_its_last_entry(edited):
    recipes = (each for each in directed_recipes(CLAIMS) if each[0].startswith("queue-fills"))
    programs = [case.program for case in cases_of(recipes, CLAIMS, 0)]
    assert api.replay(programs, edited("other-qos")).ok
    assert api.replay(programs, edited("full-as-empty")).exit_code == 1


def test_attributes_that_disagree_fail_only_with_their_check(edited):
    assert api.replay(ROUND_TRIP, edited("unshared-write")).ok


def test_a_user_signal_is_held_stable_like_the_rest(edited):
    report = api.replay(ROUND_TRIP, edited("restless-user", stall_seed=1))
    assert "region or user changed" in report.findings[0].message


def test_the_benchs_own_programs_leave_the_stalls_as_they_were(edited):
    def cycles(*checks):
        device = edited("other-qos", stall_seed=3, shell_check=checks)
        return api.replay(ROUND_TRIP, device).results[0].cycles

    assert cycles("long-programs") == cycles("early-start") == cycles("widths")


def test_the_benchs_own_programs_are_no_part_of_the_runs_cycle_split(edited):
    def split(*checks):
        result = api.replay(ROUND_TRIP, edited("other-qos", shell_check=checks)).results[0]
        return result.details["queue_activity"]

    assert split("long-programs", "early-start") == split("widths")


def test_the_benchs_own_programs_keep_to_the_timeout(edited):
    device = edited("other-qos", shell_check=["long-programs"], mem_latency=1_000_000)
    report = api.replay(ROUND_TRIP, replace(device, timeout=1))
    assert "still going at its deadline of 1 s" in report.findings[0].message


@pytest.mark.slow
def test_a_narrow_port_runs_but_fails_its_check(tmp_path):
    shell = shutil.copytree(REFERENCE, tmp_path / "rtl") / "vta_shell.sv"
    shell.write_text(re.sub(r"\[3:0\]( +io_mem_ar_bits_qos)", r"[1:0]\1", shell.read_text()))

    def replay(*checks):
        tsim = api.TsimOptions(rtl=[shell.parent], top=TOP, shell_check=checks)
        return api.replay(PROGRAMS[:1], api.DeviceOptions(board="tsim", tsim=tsim))

    assert replay().ok
    report = replay("widths")
    assert report.exit_code == 1
    assert "io_mem_ar_bits_qos has a width of 2, and AXI gives it 4" in report.findings[0].message
    assert "--without widths" in report.findings[0].message


def test_a_register_that_drives_part_of_a_signal_powers_up_like_any_other(edited):
    assert api.replay(PROGRAMS[:1], edited("loop-reset", init_bit=0)).ok
    assert not api.replay(PROGRAMS[:1], edited("loop-reset", init_bit=1)).ok


@pytest.mark.slow
def test_conform_saves_a_command_that_shows_it_again(edited, monkeypatch):
    for name in ("short_recipes", "long_recipes"):
        monkeypatch.setattr(suite, name, lambda _: iter(()))
    finding = api.conform(edited("no-base"), count=0, max_failures=1).findings[0]
    assert finding.details["name"].endswith(POWER_UPS[0])
    assert cli(*shlex.split(finding.fix.partition("vta-harness ")[2])).code == 1


@pytest.mark.parametrize("log_acc_bytes", [13, 17])
def test_the_programs_set_every_low_bit_of_the_micro_op_counter(log_acc_bytes):
    claims = replace(CLAIMS, config=api.Config("0.0.2", 0, 4, 15, 15, 18, log_acc_bytes))
    cases = cases_of(shell_programs(0), claims, 0)
    counts = [Stream.of(case.program).accumulator_writes()[0] for case in cases]
    assert np.bitwise_or.reduce(counts) == (1 << 18) - 1


def test_a_design_need_not_count_the_resets_that_it_skips():
    builder = api.ProgramBuilder(CLAIMS.config)
    builder.gemm([(0, 0, 0)], api.Repeat(100), reset=True)
    builder.alu("ADD", [(0,)], imm=1)
    builder.store(range(1))
    assert Stream.of(builder.build()).accumulator_writes() == range(1, 102)


def test_a_placement_means_the_same_whether_bases_are_added_or_ored():
    reached = dict.fromkeys(["address", *BASES], 0)
    for seed, program in zip(range(200), itertools.cycle(PROGRAMS)):
        stream, span = Stream.of(program), program.instruction_span
        code = range(span.start, span.stop)
        placed = place(stream, code, random.Random(seed), moved=True, based=True)
        assert 0 <= code.start + placed.shift <= (1 << 32) - len(code)
        reached["address"] |= code.start + placed.shift
        old, new = stream.memory_spans(), Stream(stream.config, placed.instructions).memory_spans()
        for name, base in placed.bases.items():
            own = np.isin(stream.memory, BASES[name]) & (old[1] > old[0])
            for side in (0, 1):
                wanted, given = old[side][own] - side + placed.shift, new[side][own] - side
                assert (given + base).tolist() == (given | base).tolist() == wanted.tolist()
            reached[name] |= base
    assert {bits | 0xFF for bits in reached.values()} == {(1 << 32) - 1}


def test_a_check_that_is_left_out_is_not_made_and_is_listed():
    request = resolve(api.DeviceOptions(board="tsim"))
    made = {
        name for _, each in conditions(request, 0, ["bases"]) for name in each.bench.shell_check
    }
    assert made == set(ShellCheck) - {"bases"}
    reasons = unreachable_features(CLAIMS, shell_checks(request, ["bases"]))
    assert reasons["bases"] == "left out by --without"
    assert reasons["register.out_base"] == "the driver leaves it 0"
    assert "shell check counters" in reasons["register.cycles"]
    assert set(shell_checks(resolve(api.DeviceOptions()), []).values()) == {"needs tsim"}


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--shell-check", "base"], "use handshakes, widths"),
        (["--shell-check", "bases", "--rtl", REFERENCE, "--registers", "hls"], "needs the chisel"),
        (["--init-bit", "2"], "from 0 to 1"),
    ],
)
def test_a_setting_that_cannot_be_followed_exits_2(words, complaint):
    outcome = cli("bench", "--board", "tsim", "--layer", "C4", *words)
    assert (outcome.code, complaint in outcome.output) == (2, True)
