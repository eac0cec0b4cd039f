"""What only a process of its own can show: devices, signals, a full disk and the imports."""

import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
BRIEF_FIT = """
import dataclasses
from fixjax.fitting import heads
heads.from_a_fit = lambda count, whole=heads.from_a_fit: dataclasses.replace(whole(count), epochs=3)
"""


def start(*arguments, prelude="", **environment):
    program = f"import sys\n{prelude}\nfrom fixjax.cli import main\nsys.exit(main())"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", program, *arguments], env=os.environ | environment, **pipes)


def finish(*arguments, **options):
    process = start(*arguments, **options)
    _, error = process.communicate()
    return process.returncode, error


def wait_for_results(process, log):
    while process.poll() is None and not (log.exists() and log.stat().st_size > 300_000):
        time.sleep(0.005)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def start_two_hosts(*command):
    coordinator = f"--coordinator=127.0.0.1:{free_port()}"
    return [start(*command, coordinator, "--hosts=2", f"--host={host}") for host in range(2)]


def statuses(processes):
    return [(process.communicate()[1].count("fixjax:"), process.returncode) for process in processes]


@pytest.fixture(scope="module")
def long_run(tmp_path_factory, make_study):
    """A command, and the scores that it gives when nothing goes wrong."""
    folder = tmp_path_factory.mktemp("long")
    pictures, fixations = make_study(folder, count=40)
    command = ["evaluate", f"--images={pictures}", f"--fixations={fixations}", "--models=gbvs"]
    assert finish(*command, f"--out={folder / 'out'}") == (0, "")
    return command, (folder / "out/scores.csv").read_text()


@posix
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_an_interrupted_run_resumes_to_the_same_scores(long_run, tmp_path, name):
    command, expected = long_run
    prelude = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"  # a background job ignores it
    process = start(*command, f"--out={tmp_path}", prelude=prelude)
    wait_for_results(process, tmp_path / "results.sqlite-wal")
    process.send_signal(getattr(signal, name))
    _, error = process.communicate()
    assert process.returncode != 0
    assert len(error.splitlines()) == (name == "SIGINT")
    assert finish(*command, f"--out={tmp_path}") == (0, "")
    assert (tmp_path / "scores.csv").read_text() == expected


@posix
def test_a_full_disk_gives_one_line_and_the_run_resumes(long_run, tmp_path):
    command, expected = long_run
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))"
    status, error = finish(*command, f"--out={tmp_path}", prelude=limit)
    assert (status, len(error.splitlines())) == (1, 1)
    assert not (tmp_path / "scores.csv").exists()
    assert finish(*command, f"--out={tmp_path}") == (0, "")
    assert (tmp_path / "scores.csv").read_text() == expected


@posix
def test_two_hosts_resume_to_the_scores_of_one_after_a_kill(long_run, tmp_path):
    command, expected = long_run
    leader, other = start_two_hosts(*command, f"--out={tmp_path}")
    wait_for_results(other, tmp_path / "results-host1.sqlite-wal")
    other.kill()
    leader.terminate()  # as the scheduler would; left alone, it gives up half a minute later
    assert all(status for _, status in statuses([leader, other]))
    assert not (tmp_path / "scores.csv").exists()
    assert statuses(start_two_hosts(*command, f"--out={tmp_path}")) == [(0, 0), (0, 0)]
    assert (tmp_path / "scores.csv").read_text() == expected


def test_slurm_tasks_find_each_other_and_need_no_shared_disk(study, tmp_path):
    broken = study[0] / "p1.png"  # host 1's
    broken.write_bytes(broken.read_bytes()[:200])
    command = ["compare", f"--images={study[0]}", f"--fixations={study[1]}", "--sources=harris,sift", "--pairs"]
    port = str(free_port())
    job = {"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_NTASKS": "2", "SLURM_LOCALID": "0"}
    job |= {"JAX_COORDINATOR_PORT": port, "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}"}
    tasks = [start(*command, "--distributed", f"--out={tmp_path / task}", SLURM_PROCID=task, **job) for task in "01"]
    assert statuses(tasks) == [(1, 1), (0, 0)]
    assert finish(*command, f"--out={tmp_path / 'alone'}")[0] == 1
    assert (tmp_path / "0/scores.csv").read_text() == (tmp_path / "alone/scores.csv").read_text()


@pytest.mark.parametrize(
    ("command", "tolerance"),
    [
        ("compare --sources=resnet50,harris,sift --pairs", 1e-5),
        ("evaluate --resolution=96 --every=3", 1e-5),
        ("fit --backbone=resnet50", 1e-3),
    ],
)
def test_four_devices_give_the_scores_that_one_gives(study, tmp_path, real_weights, command, tolerance):
    for name in ("resnet50", "dinov2_small", "dinov2_base") if command.startswith("evaluate") else ("resnet50",):
        real_weights(name)
    scores = []
    for devices in ("1", "4"):
        flags = [f"--images={study[0]}", f"--fixations={study[1]}", f"--out={tmp_path / devices}"]
        options = {"prelude": BRIEF_FIT, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": devices}
        assert finish(*command.split(), *flags, **options) == (0, "")
        scores.append(pd.read_csv(tmp_path / devices / "scores.csv")["value"])
    np.testing.assert_allclose(*scores, atol=tolerance, equal_nan=False)


@pytest.mark.parametrize("arguments", [["--help"], ["compare", "--help"], ["saliency", "--modle=x"]])
def test_help_and_mistyped_flags_import_nothing_slow(arguments):
    status, error = finish(*arguments, prelude="sys.modules.update(jax=None, numpy=None)")
    assert (status, "Traceback" in error) == (0 if "--help" in arguments else 2, False)


def test_a_damaged_compiled_function_is_replaced(study, tmp_path):
    command, cache = ["saliency", str(study[0] / "p0.png"), "--model=center"], tmp_path / "compiled"
    assert finish(*command, f"--out={tmp_path / 'first'}", JAX_COMPILATION_CACHE_DIR=str(cache)) == (0, "")
    entry = max(cache.glob("*-cache"), key=lambda path: path.stat().st_size)
    entry.write_bytes(entry.read_bytes()[:100])
    assert finish(*command, f"--out={tmp_path / 'second'}", JAX_COMPILATION_CACHE_DIR=str(cache)) == (0, "")
    assert entry.stat().st_size > 100


def test_maps_alone_import_nothing_slow_that_they_do_not_need(study, tmp_path):
    prelude = "sys.modules.update({'pandas': None, 'scipy.fft': None, 'scipy.stats': None})"
    assert finish("saliency", str(study[0]), "--model=center", f"--out={tmp_path / 'out'}", prelude=prelude) == (0, "")
