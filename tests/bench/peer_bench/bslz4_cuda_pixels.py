"""bslz4_to_sparse on the GPU, with its list of the pixels above a cut."""

from peer_bench import bslz4_cuda
from peer_bench.timing import Contender
from peer_bench.work import Work


def prepare(work: Work) -> Contender:
    return bslz4_cuda.prepare(work, listing=True)
