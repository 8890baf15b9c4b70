"""How far a run has come, by its steps or by its time limit."""

import math
import time
from typing import Any

from ignite.engine import Engine, Events

from calipers.errors import CalipersError
from calipers.training.ranks import from_first_rank

_WARM_UP_SHARE = 0.05


class Clock:
    """A handler that stops a trainer after `minutes`.

    Attributes:
        seconds: Spent since the first step, which loads kernels and would use up the warm-up.
        progress: From 0 to 1, by the steps or by the time, whichever is ahead.
    """

    def __init__(self, minutes: float | None = None) -> None:
        if minutes is not None and not minutes > 0:
            raise CalipersError("the minutes must be above zero")
        self.minutes = minutes
        self.seconds = self.progress = 0.0
        self._last_step_at: float | None = None
        self._earlier_steps = 0

    def attach(self, engine: Engine) -> None:
        engine.state.clock = self  # type: ignore[attr-defined]
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._count_step)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self.stop_if_done)
        engine.add_event_handler(Events.COMPLETED, self._end_round)

    def one_cycle(self, step: int) -> float:
        """For `LambdaLR`: a short warm-up, then half a cosine that ends when the run does."""
        return min(1, 0.02 + self.progress / _WARM_UP_SHARE) * (0.505 + 0.495 * math.cos(math.pi * self.progress))

    def stop_if_done(self, engine: Engine) -> None:
        self._update_progress(engine)
        if self.progress >= 1:
            engine.terminate()

    def _count_step(self, engine: Engine) -> None:
        now = time.monotonic()
        self.seconds += now - (self._last_step_at or now)
        self._last_step_at = now
        if self.minutes:  # the ranks must take the same rates, and stop at the same step
            self.seconds = from_first_rank(self.seconds)
        self._update_progress(engine)
        if self.progress >= 1:
            engine.terminate_epoch()

    def _end_round(self, engine: Engine) -> None:
        """Federated learning runs a trainer again with more epochs, and each round gets a whole schedule."""
        self._earlier_steps = engine.state.iteration

    def _update_progress(self, engine: Any) -> None:
        state = engine.state
        if state.iteration <= self._earlier_steps:  # the trainer has started over
            self._earlier_steps = 0
        round_steps = state.max_epochs * state.epoch_length - self._earlier_steps
        by_steps = (state.iteration - self._earlier_steps) / round_steps
        by_time = self.seconds / (60 * self.minutes) if self.minutes else 0.0
        self.progress = min(1.0, max(by_steps, by_time))


def clock_of(engine: Engine, minutes: float | None = None) -> Clock:
    """The trainer's clock. One that has none is given one."""
    if not hasattr(engine.state, "clock"):
        Clock(minutes).attach(engine)
    return engine.state.clock  # type: ignore[attr-defined]
