"""One peer's process: `python -m peer_bench.child MODULE FOLDER BIN_DIR`.

It writes a line of JSON when it is ready. Each line that it reads, with the seconds of a
measurement, starts a turn: a line for each measurement, and then `{}`. A "failure" is the last.
"""

import importlib
import json
import os
import sys
import traceback
from pathlib import Path

from peer_bench.timing import Unavailable, describe
from peer_bench.work import Work


def main() -> None:
    module, folder, bin_dir = sys.argv[1:]
    # Whatever a library prints goes to stderr.
    with os.fdopen(os.dup(1), "w", buffering=1) as out:
        os.dup2(2, 1)
        try:
            peer = importlib.import_module(f"peer_bench.{module}")
            contender = peer.prepare(Work(Path(folder), Path(bin_dir)))
            ready = {"version": contender.version, "hardware": contender.hardware}
            print(json.dumps(ready), file=out)
            for seconds in sys.stdin:
                for row in contender.measure(float(seconds)):
                    print(json.dumps(row), file=out)
                print("{}", file=out)
        except ModuleNotFoundError as error:
            reason = f"{error.name} is not installed; see tests/bench/peers-requirements.txt"
            print(json.dumps({"failure": reason}), file=out)
        except Exception as error:
            if not isinstance(error, Unavailable):
                traceback.print_exc()
            print(json.dumps({"failure": describe(error)}), file=out)


if __name__ == "__main__":
    main()
