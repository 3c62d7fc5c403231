"""Learns how late rewards are loaded, so that decisions can stay open until theirs have come.

A reward is *late* if it was given with a `time`, after its window had ended. Such a reward can
correct the totals. But by then the detector has taken its decision for a miss, and a model has lost
its context. So a deployment whose rewards come late as a rule has a *wait*, by which every decision
closes later. The window still says which rewards count.

Only new rewards are counted here, since a job may load the same events again. Each metric is
counted by itself, or the costs of all requests would hide a few late clicks.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import astuple, dataclass

import numpy as np

from satcore.serving._ledger.head import Head
from satcore.serving._ledger.rows import Records
from satcore.serving._stores.protocol import NEVER

_IN_TIME = 10_000_000  # after its window: a model keeps a context for at least that long
_FEW = 10  # rewards, below which nothing is concluded
_MATERIAL = 0.1  # the share of late rewards at which a wait begins
_STRAYS, _STRAY_SHARE = 2, 0.01  # of the latest rewards, for which nothing waits
_MARGIN = 1.25  # on the wait, for a job that runs late
_STEPS = 8  # in which lateness is counted, while it doubles
_ROUND, _SHORTEST_ROUND = 4, 86_400_000_000  # in windows with their waits; and a day


@dataclass
class Arrivals:
    """When one metric's new rewards have come. They are counted in rounds.

    Without a wait, a round lasts for as long as its late rewards are a material share. With one,
    it lasts for several loads, and the wait then falls to what that round has needed.

    Attributes:
        wait: In microseconds.
        live: The rewards without a `time`, in all rounds.
        earlier: The rewards of the round before, if it had a wait.
        since: When this round began. Without a wait, that is once it has a few late rewards.
        prompt: Its rewards that were not late.
        late: Those that were, as pairs of a step of lateness and a number, the latest first.
        again: Those of them whose decisions were made in this round. A backfill has none.
    """

    wait: int = 0
    live: int = 0
    earlier: int = 0
    since: int = NEVER
    prompt: int = 0
    late: tuple[tuple[int, int], ...] = ()
    again: int = 0

    def add(self, rewards: Records, now: int, window: int) -> None:
        self._end_round_if_due(now, window)
        is_live, lateness = rewards["loaded"] == 0, rewards["loaded"] - rewards["time"] - window
        is_late = ~is_live & (lateness > _IN_TIME)
        if not self.wait and self._count() - self.prompt < _FEW:
            self.since = now  # A few strays must not make a backfill look like a second load.
        self.live += int(np.count_nonzero(is_live))
        self.prompt += int(np.count_nonzero(~is_late))
        if not is_late.any():
            return
        self.again += int(np.count_nonzero(rewards["time"][is_late] > self.since))
        steps = Counter(np.ceil(_STEPS * np.log2(lateness[is_late])).astype(int).tolist())
        self.late = tuple(sorted((steps + Counter(dict(self.late))).items(), reverse=True))
        if self.wait or self._is_the_rule():
            self.wait = max(self.wait, self._needed(max(self._count(), self.earlier)))

    def _count(self) -> int:
        return self.prompt + sum(number for _, number in self.late)

    def _end_round_if_due(self, now: int, window: int) -> None:
        """Without rewards a wait stays as it is, since the job may only be broken."""
        count = self._count()
        if self.wait:
            length = max(_ROUND * (window + self.wait), _SHORTEST_ROUND)
            if count < _FEW or abs(now - self.since) < length:
                return
            self.wait = min(self.wait, self._needed(count))
        elif self.late and count - self.prompt >= _MATERIAL * count:
            return
        self.earlier = count if self.wait else 0
        self.since, self.prompt, self.late, self.again = now, 0, (), 0

    def _is_the_rule(self) -> bool:
        """Tell whether rewards have come late twice, or once where next to none come live."""
        count = self._count()
        late = count - self.prompt
        return (late >= max(_FEW, _MATERIAL * count) and self.live <= _MATERIAL * late) or (
            self.again >= max(_FEW, _MATERIAL * (self.again + self.prompt))
        )

    def _needed(self, count: int) -> int:
        """Give the wait that this round has needed, but for the strays among that many rewards."""
        strays = max(_STRAYS, _STRAY_SHARE * count)
        for step, number in self.late:
            if (strays := strays - number) < 0:
                return round(_MARGIN * 2 ** (step / _STEPS))
        return 0


def note_rewards(head: Head, new: Mapping[int, Records], now: int, window: int) -> None:
    """Count a fold's new rewards, by their metrics' events, and set the deployment's wait."""
    arrivals = dict(head.arrivals)
    for event, rewards in new.items():
        if len(rewards):
            own = Arrivals(*arrivals.get(f"{event:x}", ()))
            own.add(rewards, now, window)
            arrivals[f"{event:x}"] = astuple(own)
            head.rewarded_through = max(head.rewarded_through, int(rewards["time"].max()))
    head.arrivals = arrivals
    # Rewards are purged after the retention, so no decision may stay open for longer.
    wait = min(max((Arrivals(*each).wait for each in arrivals.values()), default=0), head.retention)
    if wait > head.wait:
        head.closed_before_wait, head.wait_raised_at = head.closed_by(head.time), now
    head.wait = wait
