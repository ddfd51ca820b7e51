from harness import api


def test_each_loop_is_listed_with_its_micro_ops_and_a_repeated_body_once():
    builder = api.ProgramBuilder()
    builder.load(api.Memory.INP, [[1] * 16] * 2)
    builder.load(api.Memory.WGT, [[1] * 256] * 4)
    body = builder.load_micro_ops([(5, 1, 3), (6, 0, 2)], at=8)
    builder.gemm(body, reset=True)
    builder.gemm(body)
    builder.gemm(body)
    builder.alu("MAX", [(5, 6)])
    builder.store(range(5, 7))
    (result,) = api.check([builder.build()], listing=True).results
    assert [line.strip() for line in result.details["listing"] if "micro-op" in line] == [
        "micro-op 8: dst=5",
        "micro-op 9: dst=6",
        "micro-op 8: dst=5 src=1 wgt=3",
        "micro-op 9: dst=6 src=0 wgt=2",
        "the micro-ops of instruction 4",
        "micro-op 10: dst=5 src=6",
    ]
