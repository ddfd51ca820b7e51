"""The steps that get us on to the board, and tell which board it is."""

from dataclasses import replace

from harness.commands.bringup.draft import draft_profile
from harness.commands.bringup.state import Walk
from harness.core.errors import HarnessError, InfrastructureError, RefusedError
from harness.lab.resolve import resolve
from harness.targets.lab_file import Lab, LabBoard, load_lab, two_names
from harness.targets.profile import builtin_profiles, load_profile
from harness.targets.ssh.board import Board
from harness.targets.ssh.host_keys import fingerprint
from harness.targets.ssh.session import Session
from harness.targets.ssh.shell import run_script
from harness.targets.ssh.spec import BoardSpec

_FACTORY_PASSWORD = "xilinx"
_LOCALLY_ADMINISTERED = 0x02


def reach(walk: Walk) -> str:
    walk.session = Session(walk.request, walk.endpoint, walk.trust)
    try:
        walk.stack.enter_context(walk.session)
    except HarnessError as error:
        if error.findings[0].kind == "unreachable" or not walk.session.host_key:
            raise
        walk.deferred["login"] = error
    simulated = "; the board behind it is simulated" * walk.endpoint.simulated
    return f"an SSH server answers at {walk.session.address}{simulated}"


def login(walk: Walk) -> str:
    session = walk.session
    return (
        f"as {session.user}, with {session.logged_in_by}; host key {fingerprint(session.host_key)}"
    )


def identity(walk: Walk) -> str:
    request = walk.request
    walk.board = Board(request, walk.endpoint, BoardSpec.of(request.profile), walk.session)
    mac = walk.board.facts.mac
    if request.profile.kind != "virtual":
        _settle_name(walk, load_lab(request.options.lab))
        if mac is None or int(mac[:2], 16) & _LOCALLY_ADMINISTERED:
            walk.warn(
                "weak-identity",
                "the board has no MAC address from its maker, so it may be taken for a board "
                "with a copy of its card, or be refused after a restart",
                "give it an address of its own; if its MAC changes, remove `mac` from the lab file",
            )
    known = f", known in the lab as {walk.name}" if walk.name else ""
    return f"MAC address {mac or 'unknown'}{known}"


def sudo(walk: Walk) -> str:
    session = walk.session
    try:
        run_script(session, "true", "become root", as_root=True)
    finally:
        if session.password.is_known_to_be(_FACTORY_PASSWORD):
            walk.warn(
                "factory-password",
                f"{session.user} still has the factory password, so anyone on this network "
                "can become root on the board",
                "log in, and change it with `passwd`; do the same for root with `sudo passwd`",
            )
    return "root is available, as programming the FPGA needs"


def architecture(walk: Walk) -> str:
    if walk.new_kind is not None:
        _choose_profile(walk)
    model, expected = walk.board.facts.model, walk.board.spec.model
    if model and expected and model.lower() != expected.lower():
        _weigh_other_model(walk, f"the board is a {model}, and the profile is for a {expected}")
    walk.board.check_architecture()
    found = f"{model or 'a board'} with an {walk.board.machine} processor"
    return f"{found}; it fits the profile {walk.request.profile.name}"


def _weigh_other_model(walk: Walk, cause: str) -> None:
    """Many boards share one FPGA, so another model's profile may well do."""
    if (found := _profile_of(walk.board)) is None:
        walk.findings.append(replace(draft_profile(walk), severity="warning"))
    elif found[1].die == walk.board.spec.die:
        walk.warn("other-model", cause, f"use --board {found[0]}")
    else:
        raise RefusedError(
            f"{cause}, with another FPGA", f"use --board {found[0]}", kind="wrong-die"
        )


def _settle_name(walk: Walk, lab: Lab) -> None:
    twin = _entry_for(walk, lab)
    if twin is None:
        return
    if walk.name is not None and walk.name.lower() != twin.name.lower():
        shared = f"the MAC address {twin.mac}" if twin.mac else f"the address {twin.host}"
        raise two_names(lab.path, twin.name, walk.name, shared)
    if twin.host_key not in (None, walk.session.host_key) and not walk.trust.retrust:
        raise InfrastructureError(
            f"this board is {twin.name} by its MAC address, but its host key has changed",
            "if you reflashed its card, add --retrust",
            kind="host-key-changed",
        )
    walk.name = twin.name


def _entry_for(walk: Walk, lab: Lab) -> LabBoard | None:
    """By MAC; failing that, one at this address that no MAC could be told apart from."""
    facts = walk.board.facts
    by_mac = [each for each in lab.boards if each.mac in facts.macs]
    here = [each for each in lab.boards if each.host and each.host == walk.request.host]
    return next(iter(by_mac + [each for each in here if not (each.mac and facts.mac)]), None)


def _choose_profile(walk: Walk) -> None:
    if (found := _profile_of(walk.board)) is None:
        raise RefusedError.from_findings([draft_profile(walk)])
    options = replace(walk.request.options, board=found[0])
    request = resolve(options, walk.request.progress, use_lab=False)
    walk.request = replace(request, name=walk.name or request.name)
    walk.board = Board(walk.request, walk.endpoint, found[1], walk.session)


def _profile_of(board: Board) -> tuple[str, BoardSpec] | None:
    """The built-in profile of this very model."""
    for profile in map(load_profile, builtin_profiles()):
        if profile.kind == "ssh":
            spec = BoardSpec.of(profile)
            same_model = (spec.model or "").lower() == (board.facts.model or "?").lower()
            if same_model and spec.architecture == board.machine:
                return profile.name, spec
    return None
