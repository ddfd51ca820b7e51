"""An agent that was started early is used once, and never left behind."""

from harness.core.progress import SILENT
from harness.rpc.local_agent import agent_started_early, local_agent
from tests.processes import descendants, is_running


def test_the_first_connection_takes_it_and_the_second_starts_its_own():
    before = set(descendants())
    with agent_started_early():
        early = next(pid for pid in descendants() if pid not in before)
        with local_agent("the first") as link:
            link.await_ready(120, SILENT)
            assert link.server == "the first"
            started = set(descendants()) - before
            # Its worker may fork between the two looks.
            assert early in started
            assert started <= {early, *descendants(early)}
        assert not is_running(early)
        with local_agent("the second") as link:
            link.await_ready(120, SILENT)


def test_one_that_nobody_took_is_ended():
    before = set(descendants())
    with agent_started_early():
        assert set(descendants()) - before
    assert set(descendants()) <= before
