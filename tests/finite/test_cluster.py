import os
import signal
import threading

import numpy as np
import pytest

import nngpverify as nv

distributed = pytest.importorskip("distributed")


@pytest.mark.slow
def test_a_cluster_gives_the_local_draws_even_if_a_worker_dies():
    net = nv.MLP(depth=2, activation="erf", weight_var=2.0, bias_var=0.1)
    options = {"x": np.eye(3), "width": 512, "draws": 20_000, "kernels": True}
    local = nv.simulate(net, **options)
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        worker = cluster.workers[0].pid
        threading.Timer(0.5, os.kill, (worker, signal.SIGKILL)).start()
        remote = nv.simulate(net, executor=client.get_executor(pure=False), **options)
        assert cluster.workers[0].pid != worker
    assert (remote.outputs == local.outputs).all()
    assert (remote.kernels == local.kernels).all()
