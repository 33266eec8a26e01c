"""Reaching a Dask cluster, if Dask is installed."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from subspan.distributed.site import DaskSite


def require_dask() -> None:
    if not all(map(find_spec, ("dask", "distributed", "pyarrow"))):
        raise ModuleNotFoundError(
            "Working on a cluster needs Dask. Install the extra with pip install 'subspan[dask]', "
            "or in a clone with pip install '.[dask]'."
        )


@contextmanager
def connect(client: Any) -> Iterator["DaskSite"]:
    """The site of a client, a cluster or a scheduler's address. None is the current client."""
    require_dask()
    from distributed import Client, get_client
    from distributed.comm import parse_address
    from distributed.comm.registry import get_backend

    from subspan.distributed.site import DaskSite

    if client is None:
        try:
            client = get_client()
        except ValueError:
            raise ValueError(
                "There is no Dask client. Start one with dask.distributed.Client(), or pass a "
                "scheduler's address as client."
            ) from None
    if isinstance(client, Client):
        yield DaskSite(client)
    else:
        if isinstance(client, str):
            get_backend(parse_address(client)[0])  # A client would be slow to refuse a bad scheme.
        with Client(client, set_as_default=False) as own:
            yield DaskSite(own)
