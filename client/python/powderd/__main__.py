"""`python -m powderd`."""

import signal
import sys

from ._cli.main import main
from ._cli.say import take_over_messages

if __name__ == "__main__":
    # Unwinding is what stops a private daemon.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    take_over_messages()
    sys.exit(main())
