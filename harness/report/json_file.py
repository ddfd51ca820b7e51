"""The result file."""

import json
import platform
from typing import Any

from harness.errors import Finding
from harness.results import Report, Result
from harness.version import VERSION

FORMAT = 1


def to_json(report: Report) -> str:
    return json.dumps(to_dict(report), indent=1, default=str) + "\n"


def to_dict(report: Report) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "ok": report.ok,
        "exit_code": int(report.exit_code),
        "command": report.command,
        "results": [_result(result) for result in report.results],
        "findings": [_finding(finding) for finding in report.findings],
        "versions": {"vta-harness": VERSION, "python": platform.python_version()},
        **report.run,
    }


def _result(result: Result) -> dict[str, Any]:
    fields = {k: v for k, v in vars(result).items() if k not in ("findings", "details")}
    return fields | {k: v for k, v in result.details.items() if k not in fields}


def _finding(finding: Finding) -> dict[str, Any]:
    fields = {name: getattr(finding, name) for name in ("kind", "severity", "message", "fix")}
    return fields | {k: v for k, v in finding.details.items() if k not in fields}
