"""Small frames, and whole series of them."""

import numpy as np
import zmq

SHAPE = (37, 51)


def random_frames(count, dtype=np.uint16, shape=SHAPE, seed=0):
    return np.random.default_rng(seed).poisson(6, (count, *shape)).astype(dtype)


def totals(frames):
    return np.sum(frames, axis=(1, 2), dtype=np.float64)


def images(series, frames, numbers=None):
    """Frame n has the pixels of frames[n], going round."""
    numbers = range(len(frames)) if numbers is None else numbers
    return [series.image(n, frames[n % len(frames)], "none") for n in numbers]


def whole(series, frames, **start):
    return [series.start(len(frames), **start), *images(series, frames), series.end()]


def send_until_held_up(detector, series, frames):
    """Sends frames from number 1 on, and returns the number of the next."""
    count = 1
    while detector.socket.poll(500, zmq.POLLOUT):
        detector.send(images(series, frames, [count])[0] + [bytes(10**5)])
        count += 1
        assert count < 3000, "the bridge goes on reading"
    return count
