"""Give a power-up state to the registers that Verilator would always start at zero.

Where a module's output goes to part of a signal, Verilator puts a temporary between them. If that
output is a register, the temporary becomes the register, and temporaries are not randomised.
"""

import re
from pathlib import Path

_TEMPORARY = r"\w*__Vcellout__\w+"
_DECLARED = re.compile(rf"Data/\*(\d+):(\d+)\*/ ({_TEMPORARY});")
_ZEROED = re.compile(rf"(vlSelf->({_TEMPORARY})) = 0;")
_ZEROED_WIDE = re.compile(rf"VL_ZERO_RESET_W\((\d+), (vlSelf->{_TEMPORARY})\);")
_RANDOM_WIDE = (
    r"for (int at = 0; at < \1; at += 32) \2[at / 32] = VL_RAND_RESET_I(std::min(\1 - at, 32));"
)


def randomise_outputs(verilated: Path) -> None:
    """Edit the constructors in this folder of Verilator's C++."""
    for header in verilated.glob("V*.h"):
        declared = _DECLARED.findall(header.read_text(errors="replace"))
        widths = {name: abs(int(left) - int(right)) + 1 for left, right, name in declared}
        for source in verilated.glob(f"{header.stem}__*Slow.cpp"):
            text = source.read_text(errors="surrogateescape")
            source.write_text(_randomised(text, widths), errors="surrogateescape")


def _randomised(source: str, widths: dict[str, int]) -> str:
    def assignment(found: re.Match[str]) -> str:
        if not (bits := widths.get(found[2])):
            return found[0]
        words = f"(QData{{VL_RAND_RESET_I(32)}} << 32 | VL_RAND_RESET_I(32)) >> {64 - bits}"
        return f"{found[1]} = {words};"

    return _ZEROED_WIDE.sub(_RANDOM_WIDE, _ZEROED.sub(assignment, source))
