import fcntl
import json
from pathlib import Path

import pytest

from corruption_injector.ros.dds import large_message_settings, whole_graph_settings
from corruption_injector.ros.shared_memory import reclaim_segments

PROFILE = "FASTRTPS_DEFAULT_PROFILES_FILE"


@pytest.mark.parametrize(
    ("environment", "is_ours"),
    [
        ({"FASTDDS_BUILTIN_TRANSPORTS": "UDPv4"}, False),
        ({"FASTDDS_BUILTIN_TRANSPORTS": "LARGE_DATA?max_msg_size=1MB"}, False),
        ({"FASTDDS_BUILTIN_TRANSPORTS": "DEFAULT"}, True),
        ({"FASTDDS_BUILTIN_TRANSPORTS": ""}, True),
        ({"ROS2_EASY_MODE": "127.0.0.1"}, False),
        ({"FASTDDS_ENVIRONMENT_FILE": "transports.json"}, False),
        ({"FASTDDS_ENVIRONMENT_FILE": "absent.json"}, True),
    ],
)
def test_our_profile_gives_way_to_the_users_transports(tmp_path, environment, is_ours):
    (tmp_path / "transports.json").write_text(json.dumps({"FASTDDS_BUILTIN_TRANSPORTS": "UDPv4"}))
    settings = large_message_settings(environment, tmp_path)
    assert (PROFILE in settings, "CYCLONEDDS_URI" in settings) == (is_ours, True)


def test_our_profile_gives_way_to_one_in_the_working_folder(tmp_path):
    (tmp_path / "DEFAULT_FASTRTPS_PROFILES.xml").touch()
    assert PROFILE not in large_message_settings({}, tmp_path)
    assert PROFILE in large_message_settings({"SKIP_DEFAULT_XML_FILE": "1"}, tmp_path)


def test_a_client_in_the_working_folders_profile_becomes_a_super_client_in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    users, client = tmp_path / "DEFAULT_FASTRTPS_PROFILES.xml", "<discoveryProtocol>CLIENT</discoveryProtocol>"
    users.write_text(client)
    settings = whole_graph_settings({})
    assert Path(settings[PROFILE]).read_text() == client.replace("CLIENT", "SUPER_CLIENT")
    assert (users.read_text(), settings["SKIP_DEFAULT_XML_FILE"]) == (client, "1")
    assert PROFILE not in whole_graph_settings(settings)


def test_only_a_segment_whose_lock_is_free_is_reclaimed(tmp_path):
    dead, living, starting, unknown = (f"fastrtps_{digit * 16}" for digit in "01ab")
    kept = {living, f"{living}_el", f"{starting}_el", unknown, "fastrtps_port7411", "fastrtps_port7411_el"}
    for name in (dead, f"{dead}_el", *kept):
        (tmp_path / name).touch()
    with (tmp_path / f"{living}_el").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        reclaim_segments(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == kept
