from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from harness.targets.lab_file import config_folder
from harness.targets.ssh.host_keys import HostKeys


def test_keys_that_are_remembered_at_once_are_all_kept():
    def remember(port):
        hop = SimpleNamespace(host="127.0.0.1", port=port, host_key_alias=None, known_hosts=[])
        HostKeys(hop, None, None).remember(f"ssh-ed25519 key{port}")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(remember, range(2000, 2024)))
    lines = (config_folder() / "known_hosts").read_text().splitlines()
    assert sorted(lines) == [f"[127.0.0.1]:{n} ssh-ed25519 key{n}" for n in range(2000, 2024)]
