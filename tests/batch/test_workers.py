import os
import shutil
import socket
import subprocess
import sys
from collections import deque
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from dataclasses import replace

import psutil
import pytest
from batches import HEAD, HEARTS, IN_PROCESSES, arguments, cohort, files, measure, rows, start, wait_until

from calipers import machine, systems
from calipers.batch import cluster, local
from calipers.batch import run as batch
from calipers.batch.dispatch import Pool, dispatch
from calipers.batch.jobs import Job, Outcome, failed, measure_on_worker
from calipers.bundles.bundle import find_bundle
from calipers.tasks import get_task

SAVE = ("--save", "mask,report")


def plan_for(name, out):
    return batch.plan_of(get_task(find_bundle(name).task), find_bundle(name), batch.Settings(out=out, save=frozenset()))


def jobs_of(count, size_bytes=1):
    return [Job(f"{number}.png", str(number), "", size_bytes, None) for number in range(count)]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return cohort(tmp_path_factory.mktemp("cohort") / "in", 200)


@pytest.fixture(scope="module")
def expected(inputs):
    measure(inputs.parent / "expected", inputs, *SAVE)
    return files(inputs.parent / "expected")


def test_a_killed_process_costs_no_row(inputs, expected, tmp_path):
    with start(tmp_path, inputs, *SAVE) as run:
        wait_until(lambda: len(rows(tmp_path)) > 40)
        children = psutil.Process(run.pid).children(recursive=True)
        next(child for child in children if "popen_loky" in str(child.cmdline())).kill()
        assert len(rows(tmp_path)) < 200
        run.communicate()
    assert files(tmp_path) == expected


def test_processes_do_not_run_the_caller_s_script_again(inputs, expected, tmp_path):
    (tmp_path / "script.py").write_text(f"print('started', flush=True){IN_PROCESSES}")
    command = [sys.executable, tmp_path / "script.py", *arguments(tmp_path / "out", inputs, *SAVE)]
    assert subprocess.run(command, capture_output=True, text=True).stdout.count("started") == 1
    assert files(tmp_path / "out") == expected


def test_only_the_file_that_kills_its_worker_fails_and_few_jobs_are_in_flight(tmp_path):
    chunks, submitted, done = [], set(), {}

    def submit(jobs):
        chunks.append(len(jobs))
        submitted.update(job.stem for job in jobs)
        future = Future()
        if any(job.stem == "500" for job in jobs):
            future.set_exception(BrokenExecutor())
        else:
            future.set_result(([Outcome(row={"status": "ok"})] * len(jobs), 0.01 * len(jobs)))
        return future

    pool = Pool(submit, size=lambda: 3, least_chunk_s=0.2)
    for finished in dispatch(plan_for("fetal_head", tmp_path), pool, deque(jobs_of(999))):
        assert not done.keys() & {job.stem for job, _ in finished}
        done |= {job.stem: outcome.status for job, outcome in finished}
        assert len(submitted) - len(done) <= 2 * 3 * 20
    assert done == {str(number): "error" if number == 500 else "ok" for number in range(999)}
    assert max(chunks) == 20


def test_a_file_that_killed_its_worker_is_tried_again_in_a_process(tmp_path, monkeypatch):
    def died(plan, model, job):
        return replace(failed(plan, job, "its worker died"), killed_worker=True)

    monkeypatch.setattr(local, "measure_job", died)
    assert [measure(tmp_path, HEAD) for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(("size_bytes", "free_gb", "workers"), [(1e5, 32, 64), (3e8, 32, 22), (3e8, 1, 1)])
def test_every_core_is_used_unless_the_memory_is_short(monkeypatch, tmp_path, size_bytes, free_gb, workers):
    monkeypatch.setattr(local, "core_count", lambda: 64)
    monkeypatch.setattr(local, "free_memory_bytes", lambda: free_gb * 1e9)
    assert local.worker_count(plan_for("left_ventricle", tmp_path), jobs_of(100, size_bytes)) == workers


@pytest.mark.parametrize(
    ("count", "size_bytes", "workers", "expected"),
    [
        (200, 1e5, 16, False),
        (2000, 1e5, 16, True),
        (20, 5e7, 16, True),
        (1000, 1e5, 2, True),
        (2000, 1e7, 2, True),
        (20_000, 1e5, 1, False),
    ],
)
def test_only_a_large_batch_starts_processes(count, size_bytes, workers, expected):
    assert local.processes_pay(jobs_of(count, size_bytes), workers) == expected


def test_windows_gets_no_more_processes_than_it_can_wait_for(monkeypatch, tmp_path):
    plan = plan_for("fetal_head", tmp_path)
    monkeypatch.setattr(local, "core_count", lambda: 128)
    monkeypatch.setattr(local, "free_memory_bytes", lambda: 1e12)
    monkeypatch.setattr(systems, "IS_WINDOWS", True)
    assert local.worker_count(plan, jobs_of(999)) == local.worker_count(plan, jobs_of(999), per_core=2) == 60


def test_a_worker_finds_a_shipped_bundle_in_its_task_s_own_folder(tmp_path, monkeypatch):
    head = get_task("fetal-head")
    shutil.copytree(head.bundle().folder, tmp_path / "elsewhere" / "theirs")
    task = replace(head, bundles=("theirs",), bundle_folder=tmp_path / "elsewhere")
    plan = batch.plan_of(task, task.bundle(), batch.Settings(out=tmp_path, save=frozenset()))
    moved = (tmp_path / "elsewhere").rename(tmp_path / "on the worker")
    monkeypatch.setattr("calipers.batch.jobs.get_task", lambda name: replace(task, bundle_folder=moved))
    (outcome,), _ = measure_on_worker(plan, [Job(str(HEAD), "head", "", 1, None)])
    assert (outcome.status, outcome.row["model"]) == ("ok", "theirs")


def test_a_container_s_limits_hold(monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "_CONTAINER_LIMITS", tmp_path)
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    (tmp_path / "memory.max").write_text("1000\n")
    assert (machine.core_count(), machine.free_memory_bytes()) == (1, 1000)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as workers, distributed.Client(workers) as client:
        yield client


def test_a_cluster_that_loses_a_worker_gives_the_same_files(client, inputs, expected, tmp_path):
    victim = next(iter(client.run(os.getpid).values()))
    with ThreadPoolExecutor(1) as thread:
        status = thread.submit(measure, tmp_path, inputs, *SAVE, "--cluster", client.scheduler.address)
        wait_until(lambda: len(rows(tmp_path)) > 30)
        psutil.Process(victim).kill()
        assert len(rows(tmp_path)) < 200
    assert (status.result(), files(tmp_path)) == (1, expected)
    client.wait_for_workers(2)
    assert (
        max(client.run(lambda: len(getattr(sys.modules.get("calipers.batch.jobs"), "_worker_models", ""))).values())
        == 1
    )


def test_a_cluster_combines_exams_from_relative_paths(client, tmp_path, monkeypatch):
    monkeypatch.chdir(HEARTS)
    words = [".", "--exams", "exams.csv", "--save", "none"]
    measure(tmp_path / "here", *words, task="left-ventricle")
    assert measure(tmp_path / "there", *words, "--cluster", client.scheduler.address, task="left-ventricle") == 0
    assert files(tmp_path / "there") == files(tmp_path / "here")


@pytest.mark.parametrize(
    ("difference", "message"),
    [({"version": "0.0.1"}, "install the same"), ({"weights_sha256": "0"}, "other weights"), ({}, "cannot see")],
)
def test_a_worker_that_differs_is_an_error(client, tmp_path, monkeypatch, capsys, difference, message):
    connect = cluster.on_cluster
    difference = difference or {"working_folder": tmp_path / "not mounted"}
    monkeypatch.setattr(cluster, "on_cluster", lambda plan, *rest: connect(replace(plan, **difference), *rest))
    monkeypatch.chdir(tmp_path)
    assert measure(tmp_path / "out", shutil.copy(HEAD, "scan.png"), "--cluster", client.scheduler.address) == 2
    assert message in capsys.readouterr().err
    assert rows(tmp_path / "out") == []


def test_a_scheduler_that_does_not_answer_is_named(tmp_path, monkeypatch, capsys):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "_CONNECT_S", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        assert measure(tmp_path, HEAD, "--cluster", f"tcp://127.0.0.1:{ours.getsockname()[1]}") == 2
    assert "no Dask scheduler answers" in capsys.readouterr().err
    assert measure(tmp_path, HEAD, "--cluster", "127.0.0.1:port") == 2
    assert "not a scheduler's address" in capsys.readouterr().err


def test_without_dask_the_extra_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert measure(tmp_path, HEAD, "--cluster", "unused") == 2
    assert "[cluster]" in capsys.readouterr().err
