"""`sweep --stack --protocol tracking`, on a node that publishes ids."""

import shlex
import sys

import pytest
from samples import ROOT
from sweeping import THINNING, figures
from tracking import need_trackeval, write_drive

pytestmark = [pytest.mark.slow, pytest.mark.mostly_waiting]


def test_a_nodes_ids_are_scored(cli, in_threads, tmp_path):
    need_trackeval()
    (tmp_path / "faults.yaml").write_text(THINNING)
    stack = shlex.join([sys.executable, str(ROOT / "test/support/stack_node.py"), "ids", "needs=0"])
    given = "--stack", stack, "--detections=/objects", "--protocol=tracking", "--out", tmp_path / "out"
    faults = "--scenario", tmp_path / "faults.yaml", "--severity=5", "--refine=0"
    cli("sweep", write_drive(tmp_path / "bag", 9), *given, *faults).ok()
    assert figures(tmp_path / "out", "/objects", "hota") == pytest.approx([1, 1 / 3])
    assert figures(tmp_path / "out", "/objects", "id_switches") == [0, 8]
