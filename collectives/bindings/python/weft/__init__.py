"""A rank's view of a Weft fabric. `import weft.torch` adds the back end for PyTorch.

The first call here attaches the process to the fabric and waits for all other ranks, unless
`init_process_group("weft")` has done so. `now()` also reads the clock of the MPI shim.
"""

import math
import os

from weft.library import Error, check, load, world

__all__ = ["Error", "compute", "dilation", "now", "rank", "size"]
__version__ = "0.2.0"

# Set while `weft record --device` runs the program, with no fabric.
FAKE_VARIABLE = "WEFT_FAKE_TENSORS"


def _is_fake() -> bool:
    return bool(os.environ.get(FAKE_VARIABLE))


def now() -> float:
    """This rank's clock, in seconds of fabric time. It stands still once the rank has left."""
    if _is_fake():
        return 0.0
    seconds = float(load().weft_now(None))
    if not math.isnan(seconds):
        return seconds
    return float(load().weft_now(world.open())) if world.closed_at is None else world.closed_at


def compute(seconds: float) -> None:
    """Moves the clock on by compute that the program does not really do."""
    if _is_fake():
        from weft.torch.fake import declare_compute
        declare_compute(seconds)
    else:
        check(load().weft_compute(world.open(), seconds))


def rank() -> int:
    return int(os.environ["RANK"] if _is_fake() else load().weft_rank(world.open()))


def size() -> int:
    return int(os.environ["WORLD_SIZE"] if _is_fake() else load().weft_size(world.open()))


def dilation() -> float:
    """How many seconds of wall time a second of fabric time takes."""
    return 1.0 if _is_fake() else float(load().weft_dilation(world.open()))
