"""For comparing result files."""

import h5py
import numpy as np


def content(path):
    """All of a NeXus file but its date, and the record that only --resume reads."""
    found = {}

    def add(name, node):
        found[name, "@"] = {key: repr(each) for key, each in node.attrs.items()}
        if isinstance(node, h5py.Dataset) and not name.endswith("/date"):
            values = np.asarray(node[()])
            found[name] = (
                node.dtype,
                node.shape,
                values.tolist() if node.dtype == "O" else values.tobytes(),
            )

    with h5py.File(path) as file:
        add("/", file)
        file.visititems(add)
    del found["/", "@"]["powderd_job"]
    return found
