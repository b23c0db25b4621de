"""Tells a worker that is frozen from one that is only busy.

A thread of each worker counts beats, however many plans are being computed. It stops only if the
process is stopped, if one step keeps Python's lock, or if no turn can ever be had again.
"""

# A worker that uses the processor may be in one long step, such as decoding a large reply of
# Nomad's, and one that is starting may be waiting for a slow disk. They get this much longer.
PATIENCE_WITH_WORK = 6


class Pulse:
    """The supervisor's view of one process.

    It adds up its own looks and reads no clock, so that a pause of the whole machine or container
    counts against no worker.
    """

    def __init__(self) -> None:
        self._beats = self._cpu_seconds = 0.0
        self.silence = 0.0  # in seconds, of which those with work count for less

    def look(self, interval: float, beats: float, cpu_seconds: float) -> None:
        if beats != self._beats:
            self.silence = 0
        elif not beats or cpu_seconds > self._cpu_seconds:
            self.silence += interval / PATIENCE_WITH_WORK
        else:
            self.silence += interval
        self._beats, self._cpu_seconds = beats, cpu_seconds
