from tests.ssh.desk import board, desk, home  # noqa: F401
