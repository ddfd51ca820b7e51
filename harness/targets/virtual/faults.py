"""What can be made to go wrong on a virtual board while it runs."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Faults:
    """The defaults are a healthy board."""

    fetch_delay_us: int = 0
    """How long fetch stays busy after a start."""
    done_clear_delay_us: int = 0
    """How long the last run's done flag then stays up, with no work done. `hls` only."""
    finish_delay_us: int = 0
    """How long done takes to rise after the work."""
    random_delays: bool = False
    """Each delay is 0 half of the time, and otherwise drawn up to its setting."""
    never_finishes: bool = False
    from_instructions: int = 0
    """The faults above spare programs shorter than this, such as the bitstream probe's."""
    programming_fails: bool = False
    incoherent_caches: bool = False
    """As on an HP port, writes cross only by flush and invalidate. Applies to later buffers."""
    cma_free: int | None = None
    """How many bytes of contiguous memory other programs have left."""
    disk_full: bool = False
    """Applies to later logins."""
    no_xrt_variable: bool = False
    booting: bool = False
    """The image's boot job has not finished."""
    sudo_refused: bool = False
    passwordless_sudo: bool = False
