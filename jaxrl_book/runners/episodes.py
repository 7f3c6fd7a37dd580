"""Raw returns and lengths of episodes, tallied the same way in NumPy and in JAX."""

from typing import Any, NamedTuple

import numpy as np

from jaxrl_book.core.stream import TimeStep


class Episode(NamedTuple):
    env_steps: int
    score: float
    length: int
    info: dict[str, float]


class Tally(NamedTuple):
    """Each stream's running totals after a step, whether it counted, and whether it was the end.

    `info` has numbers to log at an end, by name, with NaN for none.
    """

    score: Any
    length: Any
    valid: Any
    over: Any
    info: Any = None

    @classmethod
    def zero(cls, *shape: int) -> "Tally":
        no = np.zeros(shape, bool)
        return cls(no.astype(np.float32), no.astype(np.int32), no, no)

    def after(self, previous: TimeStep, timestep: TimeStep, over: Any) -> "Tally":
        going, valid = ~self.over, ~previous.last
        return Tally(self.score * going + timestep.reward, self.length * going + valid, valid, over)

    @np.errstate(invalid="ignore")  # the learner reports a reward that is not finite
    def followed_by(self, timestep: TimeStep, over: np.ndarray) -> "Tally":
        """`after` for every step of the next trajectory at once. Time-major, and NumPy only."""
        going, valid = ~self.over[-1], ~timestep.last[:-1]
        score = self.score[-1] * going + timestep.reward[1:].cumsum(0, np.float64)
        length = self.length[-1] * going + valid.cumsum(0)
        for t in np.flatnonzero(over[:-1].any(1)):
            score[t + 1 :] -= score[t] * over[t]
            length[t + 1 :] -= length[t] * over[t]
        return Tally(score, length, valid, over)


def finished(tallies: Tally, steps_before: int) -> list[Episode]:
    """The episodes that ended in time-major `tallies`, each with the step count at its end."""
    steps = steps_before + np.cumsum(tallies.valid.sum(1))
    info = (tallies.info or {}).items()
    return [
        Episode(
            int(steps[t]),
            float(tallies.score[t, s]),
            int(tallies.length[t, s]),
            {name: float(x[t, s]) for name, x in info if not np.isnan(x[t, s])},
        )
        for t, s in zip(*np.nonzero(tallies.over), strict=True)
    ]
