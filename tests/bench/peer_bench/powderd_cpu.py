"""powderd's CPU back end from Python, with client and daemon on the same cores as the peers."""

from peer_bench.powderd_python import prepare_on
from peer_bench.timing import CORE_SETS, Contender
from peer_bench.work import Work


def prepare(work: Work) -> Contender:
    return prepare_on(work, "cpu", CORE_SETS)
