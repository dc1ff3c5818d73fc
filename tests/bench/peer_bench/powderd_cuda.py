"""powderd on the first GPU, from Python."""

from peer_bench.powderd_python import prepare_on
from peer_bench.timing import CORES, Contender
from peer_bench.work import Work


def prepare(work: Work) -> Contender:
    return prepare_on(work, "cuda:0", [CORES])
