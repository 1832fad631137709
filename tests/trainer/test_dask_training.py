"""Training on a real cluster of processes, on loopback."""

import logging
import os
import signal
import sys

import pytest

from dmhmm.formats.errors import InputError
from dmhmm.trainer.dataset.workers import open_workers
from dmhmm.trainer.store import compute_model_digest
from tests.trainer.small_training import LAYER_OVERRIDES, load_small_recipe, run_recipe


def test_cluster_matches_local_model_after_worker_loss(speech, tmp_path, new_cache):
    distributed = pytest.importorskip("distributed")
    recipe = load_small_recipe(tmp_path, **LAYER_OVERRIDES)
    local = run_recipe(speech, recipe)
    new_cache()
    killed = []

    class WorkerKiller(distributed.SchedulerPlugin):
        """Kills the worker that has just been given the fortieth task."""

        started = 0

        def transition(self, key, start, finish, *args, **kwargs):
            self.started += finish == "processing"
            if self.started == 40 and not killed:
                killed.append(pids[cluster.scheduler.tasks[key].processing_on.address])
                os.kill(killed[0], signal.SIGKILL)

    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        local_directory=tmp_path,
        silence_logs=logging.CRITICAL,
    ) as cluster:
        pids = {nanny.worker_address: nanny.pid for nanny in cluster.workers.values()}
        killer = WorkerKiller()
        cluster.scheduler.add_plugin(killer)
        model = run_recipe(speech, recipe, scheduler=cluster.scheduler_address)

    assert killed
    assert killer.started > 60
    assert compute_model_digest(model) == compute_model_digest(local)


def test_open_workers_reports_missing_dask_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match="dask extra"), open_workers(1, "tcp://127.0.0.1:0"):
        pass


def test_worker_pool_map_is_ordered_and_bounded():
    consumed = []
    items = (consumed.append(item) or item for item in range(50))
    with open_workers(2) as workers:
        for item, result in enumerate(workers.map(pow, items, 2)):
            assert result == item**2
            assert len(consumed) <= item + 3
