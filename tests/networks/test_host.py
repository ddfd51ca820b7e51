"""onnxruntime is given a deadline."""

import numpy as np
import pytest
from onnx import parser

from harness.core.errors import InputError
from harness.networks import host

ENDLESS = """
<ir_version: 8, opset_import: ["": 17]>
endless (bool go, float[1] x) => (float[1] y) {
    y = Loop("", go, x) <body = body (int64 i, bool on, float[1] a) => (bool again, float[1] b) {
        again = Identity(on)
        b = Neg(a)
    }>
}
"""


def test_a_loop_without_end_is_stopped(monkeypatch):
    session, x = host.Session(parser.parse_model(ENDLESS)), np.ones(1, np.float32)
    assert session.run({"go": np.array(False), "x": x})["y"] == 1
    monkeypatch.setattr(host, "MAX_RUN_SECONDS", 0.1)
    with pytest.raises(InputError, match=r"still running after 0\.1 s"), host.refusing("it"):
        session.run({"go": np.array(True), "x": x})
