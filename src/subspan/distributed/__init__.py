"""``ALS`` and the default model on a Dask cluster. It needs the extra ``dask``.

The workers read the ratings and exchange them once. After that, each half of a sweep sends them
factors and brings factors back. The solvers are those of a fit on one machine.
"""

from subspan.distributed.jobs import fit, predict

__all__ = ["fit", "predict"]
