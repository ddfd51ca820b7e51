"""What a binary is built for, and what a system runs."""

from dataclasses import dataclass

_ALIASES = {
    "amd64": "x86_64",
    "x64": "x86_64",
    "arm64": "aarch64",
    "i386": "x86",
    "i486": "x86",
    "i586": "x86",
    "i686": "x86",
}
_TRIPLETS = {"x86": "i386-linux-gnu", "arm": "arm-linux-gnueabihf"}


@dataclass(frozen=True)
class Architecture:
    machine: str
    bits: int
    float_abi: str = ""  # "hard" or "soft" on 32-bit ARM, where it is known.
    big_endian: bool = False

    @classmethod
    def named(cls, name: str, float_abi: str = "") -> "Architecture":
        """From a name as `uname -m` or a target triple spells it, such as armv7l or arm64."""
        machine = _ALIASES.get(name.lower(), name.lower())
        if machine.startswith(("arm", "thumb")):
            return cls("arm", 32, float_abi)
        return cls(machine, 64 if "64" in machine or machine == "s390x" else 32)

    def same_machine(self, other: "Architecture") -> bool:
        ours = (self.machine, self.bits, self.big_endian)
        return ours == (other.machine, other.bits, other.big_endian)

    def fits(self, other: "Architecture") -> bool:
        return self.same_machine(other) and {self.float_abi, other.float_abi} != {"hard", "soft"}

    @property
    def triplet(self) -> str:
        """Debian's name for it: the folder under /usr/lib, and the cross compiler's prefix."""
        if self.float_abi == "soft":
            return "arm-linux-gnueabi"
        return _TRIPLETS.get(self.machine, f"{self.machine}-linux-gnu")

    def __str__(self) -> str:
        traits = [f"{self.bits}-bit"]
        traits += [f"{self.float_abi}-float"] if self.float_abi else []
        traits += ["big-endian"] if self.big_endian else []
        return f"{self.machine} ({', '.join(traits)})"
