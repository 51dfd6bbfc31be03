"""Spread an audit's chunks over a Ray cluster.

The corpus is read here and sent out in rounds, so memory stays constant, workers need no access to
the file, and each record keeps its line.
"""

import os
import pickle
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar
from unittest.mock import patch

from toolkit.core.errors import InputError

Chunk = TypeVar("Chunk")
Result = TypeVar("Result")

_CHUNKS_FOR_EACH_CPU = 16  # in one round, which takes Ray about a second to start


def map_on_ray(
    function: Callable[[Chunk], Result], chunks: Iterator[Chunk]
) -> Generator[Result, None, None]:
    """`map(function, chunks)`, in any order."""
    with _cluster() as ray:
        shared = ray.put(function)  # It holds the tokenizer, which is sent to each machine once.

        def run(block: Any) -> dict[str, list[bytes]]:
            local = ray.get(shared)
            return {"item": [pickle.dumps(local(pickle.loads(item))) for item in block["item"]]}

        while True:
            cpus = max(int(ray.cluster_resources().get("CPU", 0)), 1)
            items = [pickle.dumps(chunk) for chunk in islice(chunks, _CHUNKS_FOR_EACH_CPU * cpus)]
            if not items:
                return
            dataset = ray.data.from_items(items, override_num_blocks=min(len(items), 2 * cpus))
            dataset.context.enable_progress_bars = False
            for row in dataset.map_batches(run, batch_size=None).iter_rows():
                yield pickle.loads(row["item"])


@contextmanager
def _cluster() -> Iterator[Any]:
    """The cluster that the caller has joined or named in RAY_ADDRESS, or else a private one."""
    try:
        import ray
        import ray.data
    except ImportError as error:
        raise InputError('engine="ray" needs Ray. Install it: pip install "ray[data]"') from error
    if ray.is_initialized():
        yield ray
        return
    try:
        if os.environ.get("RAY_ADDRESS", "local") not in ("", "local"):
            ray.init()
            yield ray
        else:
            with _private_cluster(ray):
                yield ray
    finally:
        ray.shutdown()


@contextmanager
def _private_cluster(ray: Any) -> Iterator[None]:
    """Start a cluster on the loopback address that contacts nothing else.

    Ray has no public options for two of these. On Linux it swaps a loopback address for the one
    that faces the network, unless it is in the single-machine mode of macOS and Windows. And with
    both the dashboard and usage statistics off, its API server still asks the cloud's metadata
    service where it runs. It asks about TPUs too, if it may use any.
    """
    settings = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        patch.dict(os.environ, settings),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.node.Node.start_api_server"),
    ):
        ray.init(
            address="local",
            include_dashboard=False,
            num_gpus=0,
            resources={"TPU": 0},
            logging_level="warning",
        )
        yield
