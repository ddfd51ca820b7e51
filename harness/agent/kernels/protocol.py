"""What the agent and the gateway say to each other beyond TVM's own protocol."""

from enum import IntEnum

GET_FUNCTION = "tvm.rpc.server.ModuleGetFunction"
TIME_EVALUATOR = "runtime.RPCTimeEvaluator"
RANDOM_FILLS = ("tvm.contrib.random.random_fill", "tvm.contrib.random.random_fill_for_measure")
PROFILERS = ("vta.simulator.profiler_", "vta.tsim.profiler_")
# The agent's globals that a client may call.
PUBLIC_GLOBALS = frozenset(
    [GET_FUNCTION, TIME_EVALUATOR, *RANDOM_FILLS]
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
