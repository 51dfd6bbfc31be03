"""Spread work over a Ray cluster: items that are sent out in rounds, or a dataset's blocks."""

import os
import pickle
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from itertools import islice
from pkgutil import resolve_name
from threading import Event, Thread
from typing import Any, TypeVar

from toolkit.core.errors import InputError

Given = TypeVar("Given")
Made = TypeVar("Made")

START_SECONDS = 120
_ADVICE = 'Start a cluster yourself with ray.init() first, or use engine="local".'
_CHUNKS_FOR_EACH_CPU = 16  # in one round, which takes Ray about a second to start


def map_on_ray(
    function: Callable[[Given], Made], chunks: Iterator[Given]
) -> Generator[Made, None, None]:
    """`map(function, chunks)`."""
    with _cluster() as ray:
        # The function holds the tokenizer, which is so sent to each machine once.
        shared = ray.put(lambda rows: [function(pickle.loads(row["item"])) for row in rows])
        while True:
            cpus = max(int(ray.cluster_resources().get("CPU", 0)), 1)
            items = [pickle.dumps(chunk) for chunk in islice(chunks, _CHUNKS_FOR_EACH_CPU * cpus)]
            if not items:
                return
            dataset = ray.data.from_items(items, override_num_blocks=min(len(items), 4 * cpus))
            dataset.context.enable_progress_bars = False
            for made in _in_order(ray, shared, dataset):
                yield from made


def map_blocks(function: Callable[[list[Any]], Made], dataset: Any) -> Generator[Made, None, None]:
    """`function` of each block's rows, run where the block is, in the order of the blocks."""
    with _cluster() as ray:
        yield from _in_order(ray, ray.put(function), dataset)


def _in_order(ray: Any, shared: Any, dataset: Any) -> Iterator[Any]:
    def run(block: Any) -> dict[str, list[bytes]]:
        return {"item": [pickle.dumps(ray.get(shared)(block.to_pylist()))]}

    results = dataset.map_batches(run, batch_size=None, batch_format="pyarrow")
    options = results.context.execution_options
    with ExitStack() as undo:  # the context may be the caller's own
        undo.callback(setattr, options, "preserve_order", options.preserve_order)
        options.preserve_order = True
        for row in results.iter_rows():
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
    started: Future[None] = Future()
    finished = Event()
    # Starting cannot be cancelled, so a thread does it. Ray's processes end with that thread.
    keeper = Thread(target=_keep_cluster, args=(ray, started, finished), daemon=True)
    keeper.start()
    try:
        if cause := started.exception(START_SECONDS):
            raise InputError(f"Ray did not start: {cause}. {_ADVICE}") from cause
    except TimeoutError:
        raise InputError(f"Ray did not start within {START_SECONDS} seconds. {_ADVICE}") from None
    else:
        yield ray
    finally:
        finished.set()
        keeper.join(None if started.done() else 0)


def _keep_cluster(ray: Any, started: "Future[None]", finished: Event) -> None:
    with ExitStack() as undo:
        try:
            if os.environ.get("RAY_ADDRESS", "local") not in ("", "local"):
                undo.callback(ray.shutdown)
                ray.init()
            else:
                _start_private_cluster(ray, undo)
        except Exception as error:  # Ray raises many types
            started.set_exception(error)
        else:
            started.set_result(None)
            finished.wait()


def _start_private_cluster(ray: Any, undo: ExitStack) -> None:
    """Start a cluster on the loopback address that contacts nothing else.

    Ray has no public options for two of these. On Linux it swaps a loopback address for the one
    that faces the network, unless it is in the single-machine mode of macOS and Windows. And with
    both the dashboard and usage statistics off, its API server still asks the cloud's metadata
    service where it runs. It asks about TPUs too, if it may use any.
    """
    for owner_name, name, value in (
        ("ray._private.ray_constants", "ENABLE_RAY_CLUSTER", False),
        ("ray._private.node:Node", "start_api_server", lambda *_, **__: None),
    ):
        try:
            owner = resolve_name(owner_name)
            undo.callback(setattr, owner, name, getattr(owner, name))
        except (ImportError, AttributeError):
            raise InputError(
                f"Ray {ray.__version__} has no {name} in {owner_name}, which keeps a private "
                "cluster off the network. It is there in Ray 2.61"
            ) from None
        setattr(owner, name, value)
    for name in "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "RAY_USAGE_STATS_ENABLED":
        if name in os.environ:
            undo.callback(os.environ.update, {name: os.environ[name]})
        undo.callback(os.environ.pop, name, None)
        os.environ[name] = "0"
    undo.callback(ray.shutdown)
    ray.init(
        address="local",
        include_dashboard=False,
        num_gpus=0,
        resources={"TPU": 0},
        logging_level="warning",
    )
    ray.get(ray.remote(lambda: None).remote(), timeout=START_SECONDS)  # a worker can start too
