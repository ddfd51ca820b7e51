from tests.targets.ssh.desk import board, desk, home  # noqa: F401
