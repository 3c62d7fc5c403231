"""Change detection, on a rule's dictionaries of counts `n` and `sums`."""

from math import inf, log, sqrt


def bernoulli_kl(p, q):
    def term(a, b):
        return 0 if a == 0 else inf if b == 0 else a * log(a / b)

    return max(0, term(p, q) + term(1 - p, 1 - q))


class Detector:
    """For the Bernoulli and Gaussian families."""

    sign = 1  # the direction in which a mean gets better

    def __init__(self, rule):
        self.rule, self.gaussian = rule, rule.family == "gaussian"
        self.latest, self.whole, self.squares = {}, {}, {}
        self.changes, self.chances, self.faller = [], 0, None

    def remove_arm(self, arm):
        self.latest.pop(arm, None)
        self.whole.pop(arm, None)
        self.squares.pop(arm, None)
        self.faller = None if self.faller == arm else self.faller

    def shifted(self, mean, sign):
        if self.gaussian:
            return mean + sign * 0.1 * sqrt(self.variance)
        ratio = 1.25**sign
        return mean * ratio / (1 + mean * (ratio - 1))

    def evidence(self, count, total, mean):
        if self.gaussian:
            return count * (total / count - mean) ** 2 / (2 * self.variance)
        return count * bernoulli_kl(total / count, mean)

    def note_spread(self, arm, count, total):
        """Set the variance that this arm's Gaussian rewards are taken to have."""
        rule, squares = self.rule, self.squares.setdefault(arm, [])

        def seen():
            return max(rule.scale**2, sum(squares) / max(len(squares), 1))

        if (n := rule.n[arm] - count) >= 1:
            square = (total / count - (rule.sums[arm] - total) / n) ** 2 / (1 / count + 1 / n)
            squares.append(min(square, 9 * seen()) if count > 1 else square)
        self.variance = 4 * seen() - 3 * rule.scale**2

    def follow(self, arm, count, total):
        """The rule has just added these rewards."""
        rule, earlier = self.rule, self.whole.get(arm, (0, 0))
        self.whole[arm] = earlier[0] + count, earlier[1] + total
        if rule.n[arm] < 1 or not count:
            return
        if self.gaussian:
            self.note_spread(arm, count, total)
        mean, is_fixed = rule.m(arm), isinstance(rule.threshold, float | int)
        satisfies = is_fixed and bool(rule.reaching([arm], rule.m))
        level = rule.threshold if satisfies else mean
        up, down = self.sign, -self.sign
        tests = {"fallen": (self.shifted(level, down), down)}
        tests |= {"below": (level, down)} if satisfies else {"risen": (self.shifted(mean, up), up)}
        old, self.latest[arm], shown = self.latest.get(arm, {}), {}, []
        for name, (bar, sign) in tests.items():
            n, s = (a + b for a, b in zip(old.get(name, (0, 0)), (count, total), strict=True))
            if sign * (s - bar * n) > 0:
                self.latest[arm][name] = n, s
                is_past = (self.gaussian or 0 < bar < 1) and self.evidence(n, s, bar) >= 4
                if (
                    is_past
                    and n < rule.n[arm]
                    and self.evidence(n, s, mean) >= 6 + log(rule.n[arm])
                ):
                    shown.append(name)
        if shown:
            n, s = self.latest[arm][shown[0]]
            self.changes.append((arm, sum(each[0] for each in self.whole.values()), mean, s / n))
            if shown[0] != "risen" and (satisfies or not is_fixed):
                self.give_new_chances(arm, level)
            self.keep(arm, max(n / 2, 1), s / n)

    def give_new_chances(self, fallen, level):
        self.chances, self.faller = self.chances + 1 if self.faller == fallen else 1, fallen
        views = 4 if self.gaussian else 1 / (level * (1 - level))
        views *= 2 * 16 ** (self.chances - 1)
        for arm, count in self.rule.n.items():
            if arm != fallen and count > views:
                self.keep(arm, views, self.rule.m(arm))

    def keep(self, arm, count, mean):
        self.rule.n[arm], self.rule.sums[arm], self.latest[arm] = count, mean * count, {}
