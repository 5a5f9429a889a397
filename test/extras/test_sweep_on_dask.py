"""A real scheduler and two real workers, on loopback."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import pytest
from sweeping import held, prepare, result, wait_for

if find_spec("distributed") is None and not os.environ.get("CI"):
    pytest.skip("Dask is not installed", allow_module_level=True)


def test_a_sweep_that_loses_one_of_two_workers_equals_the_local_one(cli, tmp_path, monkeypatch):
    arguments = *prepare(tmp_path), "--seed=1,2"
    monkeypatch.syspath_prepend(tmp_path / "code")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "code"))
    cli(*arguments, "--out", tmp_path / "local", "--jobs=2").ok()

    from distributed import LocalCluster

    (tmp_path / "code/hold").touch()
    quiet = {
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", protocol="tcp://", **quiet) as cluster,
        ThreadPoolExecutor(1) as pool,
    ):
        command = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            cluster.scheduler_address,
            "--nthreads=1",
        ]
        command += "--no-nanny", "--no-dashboard", "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"
        workers = {
            process.pid: process for process in (subprocess.Popen(command, cwd=tmp_path) for _ in range(2))
        }
        try:
            wait_for(lambda: len(cluster.scheduler.workers) == 2)
            sweep = pool.submit(
                cli, *arguments, "--out", tmp_path / "remote", "--scheduler", cluster.scheduler_address
            )
            wait_for(lambda: held(tmp_path) or sweep.done())
            workers[held(tmp_path)[0]].kill()
            (tmp_path / "code/hold").unlink()
            sweep.result().ok()
            assert len(cluster.scheduler.workers) == 1
        finally:
            for worker in workers.values():
                worker.kill()
                worker.wait()

    local, remote = (result(tmp_path / name) | {"seconds": None} for name in ("local", "remote"))
    assert (remote, local["detectors"][0]["ap_cor"]) == (local, 0.4)
    for cell in (tmp_path / "local/cells").iterdir():
        for name in ("frames.jsonl", "ledger.jsonl"):
            assert (tmp_path / "remote/cells" / cell.name / name).read_text() == (cell / name).read_text()
