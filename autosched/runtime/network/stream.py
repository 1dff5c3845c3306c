"""Running a network step by step, with state that stays in place."""

import threading
from collections.abc import Mapping
from typing import Any

from autosched.errors import ArgumentError
from autosched.runtime.network.arrays import Inputs, Outputs, checked_state
from autosched.runtime.network.executor import Executor


class Stream:
    """One conversation, or one sound. It shares the network's weights; calls from several threads take turns."""

    def __init__(self, net: Executor, initial: Inputs | None) -> None:
        if not isinstance(initial, Mapping | None):
            raise ArgumentError(f"initial must map the state's inputs to arrays, not be a {type(initial).__name__}.")
        self._net, self._lock = net, threading.Lock()
        self._initial = {n: x.copy() for n, x in checked_state(net._image.buckets[0], initial or {}).items()}
        self.reset()

    def run(self, inputs: Inputs, *, out: Outputs | None = None) -> list[Any]:
        """As `Network.run`, without the inputs and outputs that are state. After an error the state is as before."""
        with self._lock:
            return self._net._step(self._state, inputs, out)

    def __copy__(self, memo: object = None) -> "Stream":
        """A stream that goes on from this one's state, on its own."""
        twin, state = Stream(self._net, None), self._net._image.buckets[0].state
        with self._lock:
            held = self._state.get()
        twin._initial = self._initial
        twin._state = self._net._new_state({each.input: held[each.output] for each in state if each.output in held})
        return twin

    __deepcopy__ = __copy__

    def reset(self) -> None:
        """Start again, from the initial state."""
        with self._lock:
            self._state = self._net._new_state(self._initial)
