"""What the agent and the gateway say to each other beyond TVM's own protocol."""

from enum import IntEnum

from ..wire import CALL_PREFIX

GET_FUNCTION = CALL_PREFIX + "get_function"
TIME_EVALUATOR = CALL_PREFIX + "time_evaluator"
# The steps of a graph, which the gateway takes one by one. The first two return their seconds.
TIME_KERNEL = CALL_PREFIX + "time_kernel"
TIME_COPY = CALL_PREFIX + "time_copy"
EVICT_CACHES = CALL_PREFIX + "evict_caches"
RANDOM_FILLS = ("tvm.contrib.random.random_fill", "tvm.contrib.random.random_fill_for_measure")
PROFILERS = ("vta.simulator.profiler_", "vta.tsim.profiler_")
# The agent's globals that a client may call.
PUBLIC_GLOBALS = frozenset(
    list(RANDOM_FILLS)
    + [profiler + action for profiler in PROFILERS for action in ("clear", "status")]
)


class Review(IntEnum):
    """Packets during a kernel's call. The gateway may READ any number of times before it answers.

    agent                                gateway
    PROPOSE(JSON, instructions)    ->
                                   <-    READ(address), answered by COPY_ACK
                                   <-    VERDICT(one of Verdict)
    FINISHED(), after RECORD       ->
                                   <-    READ(address), answered by COPY_ACK
                                   <-    VERDICT(RUN)
    """

    PROPOSE = 1001
    READ = 1002
    VERDICT = 1003
    FINISHED = 1004


class Verdict(IntEnum):
    REFUSE = 0
    RUN = 1
    RECORD = 2
