"""bslz4_to_sparse on the CPU, with its list of the pixels above a cut."""

from peer_bench import bslz4_cpu
from peer_bench.timing import Contender
from peer_bench.work import Work


def prepare(work: Work) -> Contender:
    return bslz4_cpu.prepare(work, listing=True)
