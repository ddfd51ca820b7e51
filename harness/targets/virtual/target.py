"""A virtual board that lasts for one command."""

import contextlib
from collections.abc import Iterator

from harness.bitstreams.header import MAX_BYTES
from harness.core.cache import cache_root
from harness.core.files import read_bytes
from harness.targets.base import Target
from harness.targets.request import Request
from harness.targets.ssh.endpoint import Endpoint
from harness.targets.ssh.target import open_board
from harness.targets.virtual.board import VirtualBoard
from harness.targets.virtual.design import dialect_behind, synthetic_design


@contextlib.contextmanager
def open_endpoint(request: Request) -> Iterator[Endpoint]:
    assert request.design
    board = VirtualBoard(
        profile=request.profile.table.path,
        config=request.config,
        layout=request.design.layout,
        dialect=dialect_behind(request.design.layout, request.dialect),
        kept_home=cache_root() / "virtual-homes" / request.profile.name,
        progress=request.progress,
    )
    with board:
        if given := request.design.bitstream:
            # A real bitstream cannot be run, so the model acts as what the user says it holds.
            design = synthetic_design(read_bytes(given, "bitstream", MAX_BYTES))
            board.teach(given, *design or (board.config, board.layout, board.dialect))
        yield board.endpoint


@contextlib.contextmanager
def open_target(request: Request) -> Iterator[Target]:
    with open_endpoint(request) as endpoint, open_board(request, endpoint) as target:
        yield target
