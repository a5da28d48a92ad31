"""Memory by input size: forecast at a few sizes and interpolated, so fine steps cost little."""

from __future__ import annotations

import math

import numpy as np

from app.sizing.decision import Rounding
from app.sizing.history import Estimate, Question, Samples, with_size
from app.sizing.kills import Kills
from app.sizing.memory import estimate_memory
from app.sizing.policy import POLICY
from app.sizing.trend import Floats

_SIZES_TO_DOUBLE = 16  # on the grid of sizes at which a step may end


class Curve:
    """It never falls. The last of `knots` stands for every size past the table."""

    def __init__(self, samples: Samples, question: Question, rounding: Rounding) -> None:
        assert samples.axis is not None
        self.axis, self._samples = samples.axis, samples
        smallest, self._largest = max(int(samples.sizes.min()), 1), int(samples.sizes.max())
        sizes = (max(math.ceil(share * self._largest), smallest) for share in POLICY.knots)
        self.knots = sorted({smallest, *sizes})
        questions = (with_size(question, self.axis, size) for size in self.knots)
        amounts, lows = np.array([estimate_memory(samples, one, rounding) for one in questions]).T

        logs = np.log(self.knots)
        between = np.exp(np.arange(logs[0], logs[-1], math.log(2) / _SIZES_TO_DOUBLE))
        self._sizes = np.union1d(between.round(), self.knots)

        def interpolated(values: Floats) -> Floats:
            return np.asarray(np.exp(np.interp(np.log(self._sizes), logs, np.log(values))))

        # A sudden rise between two knots would be smoothed away, so also cover what tasks did use.
        next_knot = np.searchsorted(self.knots, self._sizes).clip(max=len(self.knots) - 1)
        used = np.minimum(self._used(), amounts[next_knot])
        self._amounts = np.maximum.accumulate(np.maximum(interpolated(amounts), used))
        self._lows = interpolated(lows)

    def estimate(self, samples: Samples, question: Question, _: Rounding) -> Estimate:
        index = self._sizes.searchsorted(samples.size(question))
        return Estimate(float(self._amounts[index]), float(self._lows[index]))

    def step_ends(self, kills: Kills | None) -> list[int]:
        """The knots, the sizes past which memory has risen enough, and those below each kill."""
        seen = self._sizes <= self._largest
        sizes, logs = self._sizes[seen], np.log(self._amounts[seen] / self._amounts[0])
        rise = max(POLICY.finest_step, logs[-1] / POLICY.memory_levels)
        ends = {*self.knots, *sizes[:-1][np.diff(logs // rise) > 0]}
        ends.update(math.ceil(share * self._largest) for share in POLICY.further_steps)
        if kills is not None:
            reach = (1 - POLICY.like) * kills.rows[self.axis]
            ends.update(self._sizes[(self._sizes.searchsorted(reach[reach > 0]) - 1).clip(min=0)])
        return sorted(int(size) for size in ends if size <= self.knots[-2])

    def _used(self) -> Floats:
        """At each size, the largest value of the tasks that are no larger."""
        order = self._samples.sizes.argsort()
        highest = np.maximum.accumulate(self._samples.values[order])
        count = self._samples.sizes[order].searchsorted(self._sizes, side="right")
        return np.asarray(highest[count - 1])
