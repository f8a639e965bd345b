"""Many specimens, on this machine's cores or GPUs or on a Dask cluster, with what is finished never done twice."""

from gpupath.batch.archive import run
from gpupath.batch.study import stored

__all__ = ["run", "stored"]
