import os

from harness.agent.board.survey import _open_files


def test_a_file_closed_during_the_survey_hides_no_other(tmp_path):
    # Listing our own files takes the lowest free descriptor, which is closed when it is read.
    lower = os.open(os.devnull, os.O_RDONLY)
    with open(tmp_path / "device", "w") as device:
        os.close(lower)
        assert os.path.realpath(device.name) in _open_files(os.getpid())
