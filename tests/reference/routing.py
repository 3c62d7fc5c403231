"""The cheapest traffic, for values of 0 or 1. A plain policy's context is only the constant 1.

Every arm's weights come from one joint regression, where the compiled rule solves arm by arm.
"""

import copy
from math import inf, sqrt

import numpy as np

from reference.changes import Detector

COST = -1


def weight_at(deviations):
    return (1 + 0.09 * deviations + deviations**2 / 16) ** -8


class Sums:
    """What one arm, or all the traffic, has shown of one metric."""

    family, threshold = "bernoulli", None  # as the detector reads a rule, whose only arm is 0

    def __init__(self, width, sign=1):
        self.gram, self.moments = np.zeros((width, width)), np.zeros(width)
        self.squares = self.fall = 0.0
        self.detector = Detector(self)
        self.detector.sign = sign

    count = property(lambda self: self.gram[0, 0])
    total = property(lambda self: self.moments[0])

    @property
    def spread(self):
        return max(self.squares - self.total**2 / self.count, 0) if self.count else 0

    def m(self, arm):
        return self.sums[arm] / self.n[arm]

    def add(self, context, value):
        self.gram += np.outer(context, context)
        self.moments += value * context
        self.squares += value**2

    def watch(self, value):
        """Say whether the mean has changed, and if so keep only what the detector does."""
        self.n, self.sums, changes = {0: self.count}, {0: self.total}, len(self.detector.changes)
        self.detector.follow(0, 1, value)
        if len(self.detector.changes) == changes:
            return False
        kept, shift = self.n[0] / self.count, self.m(0) - self.total / self.count
        self.squares = self.sums[0]  # as every value is 0 or 1
        self.gram *= kept
        self.moments = self.moments * kept + shift * self.gram[0]
        self.fall = max(-self.detector.sign * shift, 0)
        return True


class Books:
    """All that a router has been told. The metrics are the reward, the limits and the cost."""

    def __init__(self, costs, signs, width):
        self.stated, self.width = np.array(costs, float), width
        self.arms = [[Sums(width, sign) for _ in costs] for sign in (*signs, -1)]
        self.traffic = [Sums(1) for _ in self.arms]
        self.requests, self.shortfalls = np.zeros(len(costs)), np.zeros(len(self.arms))
        self.all_stated = self.billed = 0.0
        self.sample, self.mean_context = {}, np.eye(width)[0]

    def ungraded(self, metric):
        return max(1 - (self.traffic[metric].count + 1) / (self.requests.sum() + 1), 0)

    def deviation(self, metric, level):
        first, arms = max(level * (1 - level), 0.002), self.arms[metric]
        freedom = sum(max(arm.count - 1, 0) for arm in arms)
        return sqrt((sum(arm.spread for arm in arms) + 0.5) / (freedom + 0.5 / first))

    def regress(self, metric, priors, units, own, shared, variances=None):
        """Give each arm's weights, and the covariance of its own, for values of variance 1.

        `own` and `shared` are the prior precisions of the constant, and of a category's effect.
        Given the arms' real `variances`, it widens the priors that their values speak against.
        """
        arms, width = self.arms[metric], self.width
        whole, centring = sum(arm.gram for arm in arms), np.eye(width)
        count = whole[0, 0] or 1
        centring[1:, 0] = -whole[1:, 0] / count
        is_number = abs(np.diag(whole) - whole[0]) > 1e-6 * np.diag(whole)
        squares = np.diag(whole) / count
        scales = np.maximum(squares - (whole[0] / count) ** 2, 1e-12 * squares)
        scales = np.where(is_number, scales * max(is_number.sum() / 5, 1), 1)
        own, shared = ([first, *(rest * scales[1:])] for first, rest in (own, shared))
        own, wanted = np.tile(own, (len(arms), 1)), np.zeros(width * (len(arms) + 1))
        precision = np.zeros((len(wanted), len(wanted)))
        grams = [centring @ arm.gram @ centring.T for arm in arms]
        places = [np.eye(len(arms) + 1)[[0, 1 + arm]].sum(axis=0) for arm in range(len(arms))]
        for arm, gram, place, prior, unit in zip(arms, grams, places, priors, units, strict=True):
            precision += np.kron(np.outer(place, place), gram)
            wanted += np.kron(place, centring @ arm.moments / unit - prior * gram[0])

        def solve():
            found = np.linalg.solve(precision + np.diag([*shared, *own.ravel()]), wanted)
            return found.reshape(-1, width), np.linalg.inv(grams + own[:, None] * np.eye(width))

        found, covariances = solve()
        if variances is not None:
            information = own * (1 - own * covariances.diagonal(axis1=1, axis2=2))
            surprises = (
                (own * found[1:]) ** 2 / np.maximum(information, 1e-300) / variances[:, None]
            )
            is_wrong = (information > 1e-6 * own) & (surprises > 9) & (np.arange(width) > 0)
            own[is_wrong] = (
                1 / (1 / own + (surprises - 9) / np.maximum(information, 1e-9))[is_wrong]
            )
            found, covariances = solve()
        weights = (found[0] + found[1:]) @ centring + np.outer(priors, np.eye(width)[0])
        return weights * np.array(units)[:, None], centring.T @ covariances @ centring


class Plan:
    """The estimates and the prices that follow from some books. Means have the metrics first."""

    def __init__(self, books, levels, signs, slack, budget):
        self.books, self.signs, self.slack = books, np.array(signs), slack
        self.levels = [self.relative_level() if slack else levels[0], *levels[1:]]
        self.counts = np.array([each.count for each in books.traffic[:COST]])
        self.estimate()
        self.predict_sample()
        self.set_probes()
        self.floors = self.search_for_the_best() if slack else np.zeros(len(books.stated))
        self.set_prices(budget)

    def relative_level(self):
        arms = self.books.arms[0]
        busiest = max(arms, key=lambda arm: arm.count)
        self.usual_level = level = (busiest.total + 0.5) / (busiest.count + 1)
        deviation = self.books.deviation(0, level)
        best = max(
            (arm.total + 20 * level) / (arm.count + 20) + deviation / sqrt(arm.count + 20)
            for arm in arms
        )
        return min(best, 1) * (1 - self.slack)

    def estimate(self):
        books, size = self.books, len(self.books.stated)
        bills = zip(books.arms[COST], books.stated, strict=True)
        rate = min((arm.total / arm.count / cost for arm, cost in bills if arm.count), default=1)
        cost_weights, _ = books.regress(COST, np.ones(size), rate * books.stated, (2, 5), (1e12, 1))
        self.costs = costs = cost_weights @ books.mean_context
        steps = np.linspace(costs.min(), costs.max(), 2**16 + 1)
        self.median = steps[max(np.searchsorted(steps, np.sort(costs)[size // 2]), 1)]
        dearness = np.minimum(
            (costs - costs.min()) / (min(costs.max(), 2 * self.median) - costs.min()), 1
        )
        weights, covariances, errors, deviations = [], [], [], []
        for metric, (level, sign) in enumerate(zip(self.levels, self.signs, strict=True)):
            pooled_at = self.usual_level if self.slack and not metric else level
            deviation, ungraded = books.deviation(metric, pooled_at), books.ungraded(metric)
            hope = 0.6 - 2.1 * ungraded + (0.2 + 3.1 * ungraded) * np.sqrt(dearness)
            priors = level + sign * deviation * (np.full(size, 0.6) if metric else hope)
            counts, spreads = np.array([(a.count, a.spread) for a in books.arms[metric]]).T
            variances = (spreads + 20 * deviation**2) / (np.maximum(counts - 1, 0) + 20)
            variances = np.maximum(variances, deviation**2)
            own, covariance = books.regress(
                metric, priors, np.ones(size), (4, 150), (1e12, 70), variances
            )
            weights.append(own)
            covariances.append(covariance * variances[:, None, None])
            errors.append(np.sqrt(variances / (counts + 4)))
            deviations.append(deviation)
        self.weights, self.covariances = np.array([*weights, cost_weights]), np.array(covariances)
        self.errors, self.deviations = np.array(errors), np.array(deviations)
        self.usual = self.weights @ books.mean_context

    def predict(self, contexts):
        means = np.einsum("mai,ci->cma", self.weights, contexts)
        means[:, COST] = np.maximum(means[:, COST], 0.1 * self.costs)
        return means, np.einsum("maij,ci,cj->cma", self.covariances, contexts, contexts)

    def predict_sample(self):
        if self.books.width > 1 and self.books.sample:
            self.sampled = self.predict(np.array(list(self.books.sample.values())))
        else:
            self.sampled = self.usual[None], self.errors[None] ** 2
        self.expected = self.sampled[0] - self.sampled[0].mean(axis=0) + self.usual
        self.expected[:, :COST] -= 1.3 * (self.signs / self.deviations)[:, None] * self.errors**2

    def set_probes(self):
        arms, size = self.books.arms[:COST], len(self.costs)
        falls = np.array([[arm.fall for arm in metric] for metric in arms])
        merits = self.signs[:, None] * self.usual[:COST]
        comebacks = np.maximum(1.15 * falls, merits.max(axis=1, keepdims=True) - merits)
        rise = 1.2 * self.deviations[:, None]
        busy = np.array([arm.count for arm in arms[0]]) / (0.2 * self.counts[0] + 1)
        unseen = np.clip(rise * busy * (self.books.width > 1), 0.2 * abs(self.usual[:COST]), rise)
        self.rises, signs = np.where(falls > 0, comebacks, unseen), np.zeros(falls.shape)
        for metric, arm in np.ndindex(falls.shape):
            sums = arms[metric][arm]
            count, total = sums.detector.latest.get(0, {}).get("risen", (0, 0))
            if count:
                mean = sums.total / sums.count
                variance = max(self.deviations[metric] ** 2, mean * (1 - mean))
                signs[metric, arm] = (total - mean * count) ** 2 / (2 * variance * count)
        usual = (0.12 if self.books.width > 1 else 0.4) * min(1, 4 / size)
        probes = np.where(falls.any(axis=0), 2.5, usual) * (1 + 6 * signs.max(axis=0) ** 2)
        self.probes = np.minimum(probes / sqrt(self.counts[0] + 2500), 0.25)

    def search_for_the_best(self):
        requests, means = self.books.requests, self.usual[0]
        chances = weight_at((means.max() - means) / (2 * self.errors[0]))
        spent = max(self.costs @ requests / (requests.sum() + 1), 0.02 * self.costs.max())
        shares = chances / chances.sum() * np.minimum(spent / self.costs, 1)
        return shares / (self.counts[0] + 8) ** (1 / 3)

    def shares(self, means, variances, arms=slice(None), blur=0):
        """Give the shares of those arms in each context."""
        scores = (self.prices @ means[:, :COST] - means[:, COST])[:, arms]
        spreads = (self.prices**2 @ variances)[:, arms]
        leaders = np.take_along_axis(spreads, scores.argmax(axis=1, keepdims=True), axis=1)
        gaps, rises = scores.max(axis=1, keepdims=True) - scores, abs(self.prices) @ self.rises
        weights = weight_at(gaps / (self.temper * np.sqrt(spreads + 0.2 * leaders + blur**2)))
        rises, floors = rises[arms], self.floors[arms]
        weights += self.probes[arms] * np.sqrt(np.maximum(rises - gaps, 0) / (gaps + rises / 4))
        return weights / weights.sum(axis=1, keepdims=True) * (1 - floors.sum()) + floors

    def rehearse(self, blur):
        shares = self.shares(*self.sampled, blur=blur)
        self.rehearsed = np.einsum("ca,cma->m", shares, self.expected) / len(shares)
        return self.rehearsed - self.books.shortfalls

    def set_prices(self, budget):
        books, counts, levels = self.books, self.counts, self.signs * self.levels
        debts = counts * levels - self.signs * [each.total for each in books.traffic[:COST]]
        spreads = [each.spread for each in books.traffic[:COST]]
        noise = np.sqrt(np.maximum(self.deviations**2 * (counts + 1), spreads))
        unseen = np.maximum(1 - counts / max(books.requests.sum(), 1), 0)
        owed = debts + 2.3 * noise * np.sqrt(0.11 / 2.11 + unseen) * (1 + counts / 200_000)
        goals = levels + np.maximum(owed, -2 * noise) / (0.11 * (counts + 60))
        ungraded = np.array([books.ungraded(metric) for metric in range(len(levels))])
        depths = debts / self.deviations / np.sqrt(counts + 1) + 1 - 3 * ungraded
        usual, widenings = 0.24 if books.width > 1 else 0.38, 1 + 0.5 * np.clip(depths, 0, 3)
        self.temper = usual * self.narrowing(goals[0])
        self.temper *= widenings[0] if max(self.usual[0]) < levels[0] else 1
        self.tolerances = 0.1 * self.deviations / np.sqrt(counts + 100)
        self.span, self.budget = np.ptp(self.costs), self.allowed_cost(budget) if budget else inf
        self.units = self.span / self.deviations
        self.prices = self.signs * self.units
        kept = np.minimum(goals, levels)
        planned = self.solve(kept, kept, inf)
        is_stuck = (abs(self.prices) >= 100 * self.units) | (planned[COST] >= 0.99 * self.budget)
        is_stuck &= self.signs * planned[:COST] < kept - 5 * self.tolerances
        if len(levels) > 1:
            self.temper = max([self.temper, *(usual * widenings[is_stuck])])
        cap = 2 * max(planned[COST], 0) + 0.001 * self.span
        firm = kept + (goals - kept) * counts / (counts + 5000)
        self.solve(goals, firm, cap + 2 * self.median * books.ungraded(0))

    def narrowing(self, goal):
        level, hoped = self.levels[0], max(self.usual[0] + 0.7 * self.errors[0])
        if hoped <= level:
            return 1
        need = np.clip((goal - level) / (hoped - level), 0, 1)
        return 1 / (1 + 0.35 * need + 5 * self.books.ungraded(0))

    def allowed_cost(self, budget):
        books, bills = self.books, self.books.traffic[COST]
        ratio = bills.total / books.billed if books.billed else 1
        spent = bills.total + max(books.all_stated - books.billed, 0) * ratio
        spread = max(books.requests @ (self.costs - budget) ** 2, bills.spread)
        owed = spent - books.requests.sum() * budget + 0.7 * sqrt(spread)
        return budget - max(owed, 0) / (0.25 * (books.requests.sum() + 100))

    def solve(self, goals, firm, cap):
        """Seek the prices in turn, under less and less blur, and give the means that they serve."""
        several = len(goals) > 1
        for blur in [*(self.span / 8 / 2 ** np.arange(12 * several)), 0]:
            swept = []
            for sweep in range(8 if several else 1):
                swept.append(abs(self.prices))
                if sweep > 1:
                    self.hurry(swept[-1] - swept[-2], blur, goals, min(cap, self.budget))
                before = self.prices.copy()
                for metric, start in enumerate(abs(before)):
                    unit = self.units[metric]
                    own = metric, blur, cap if metric else min(cap, self.budget)
                    most = 1e4 * unit
                    if start <= most:
                        planned = self.seek(*own, goals[metric], 1e-5 * unit, most)
                    if metric and abs(self.prices[metric]) >= most:
                        planned = self.seek(*own, firm[metric], most, 100 * most)
                        if start > most >= abs(self.prices[metric]):
                            planned = self.seek(*own, goals[metric], 1e-5 * unit, most)
                if (self.prices == before).all():
                    break
        return planned

    def hurry(self, moves, blur, goals, cap):
        kept = abs(self.prices)
        for doubling in range(24):
            highest = np.maximum(1e4 * self.units, kept)
            prices = np.clip(kept + moves * 2**doubling, 1e-5 * self.units, highest)
            self.prices = self.signs * prices
            planned = self.rehearse(blur)
            if (prices - kept) @ (goals - self.signs * planned[:COST]) <= 0 or planned[COST] > cap:
                break
            kept = prices
        self.prices = self.signs * kept

    def seek(self, metric, blur, cap, goal, least, most):
        sign, price = self.signs[metric], abs(self.prices[metric])
        tolerance, floor = self.tolerances[metric], min(goal, sign * self.levels[metric])
        low, high, step = 0, inf, 1.2
        for _ in range(64):
            self.prices[metric] = sign * price
            planned = self.rehearse(blur)
            excess = (sign * planned[metric] - goal) / tolerance
            if cap < inf:
                excess = max(excess, 1 + (planned[COST] - cap) / (0.002 * abs(cap)))
            if metric:
                excess = min(excess, (sign * planned[metric] - floor) / tolerance)
            if abs(excess) <= 1 or (price <= least if excess > 0 else price >= most):
                break
            if excess > 0:
                high, over = price, excess
            else:
                low, under = price, -excess
            if high < 2 * low:
                price = low + (high - low) * np.clip(under / (under + over), 0.15, 0.85)
            elif low > 0 and high < inf:
                price = sqrt(low * high)
            else:
                price = np.clip(price / step if excess > 0 else price * step, least, most)
                step *= step
        return planned


class Router:
    """`signs` are 1 for a level that is a least mean, and -1 for a most. The reward's is first."""

    def __init__(self, costs, levels, signs, width=1, slack=0, budget=None):
        self.books, self.options = Books(costs, signs, width), (levels, signs, slack, budget)
        self.plans, self.changes, self.due = 0, 0, True
        self.unanswered = np.zeros(len(costs))

    def catch_up(self):
        if self.due:
            self.plan, self.due = Plan(copy.deepcopy(self.books), *self.options), False
            self.plans += 1
        return self.plan

    def chances(self, context, arms):
        return self.catch_up().shares(*self.plan.predict(context[None]), arms)[0]

    def select(self, context, arm):
        """Count the request for which that arm was chosen."""
        self.catch_up()
        self.add_request(context, arm)
        self.unanswered[arm] += 1
        if self.unanswered[arm] > 1:
            self.check_growth(arm, 0)

    def add_request(self, context, arm):
        books = self.books
        seen = books.requests.sum()
        books.sample[seen % 256] = context
        books.mean_context += (context - books.mean_context) / (seen + 1)
        books.requests[arm] += 1
        books.all_stated += books.stated[arm]
        self.note_shortfall(context, arm, 1)

    def note_shortfall(self, context, arm, weight):
        books, gaps = self.books, self.plan.rehearsed - self.plan.weights[:, arm] @ context
        books.shortfalls += weight * (gaps - books.shortfalls) / (1000 + books.requests.sum() / 8)

    def update(self, context, arm, reward):
        books = self.books
        self.catch_up()
        if self.unanswered[arm]:
            self.unanswered[arm] -= 1
        elif self.unanswered.any():
            selected = np.flatnonzero(self.unanswered)[0]
            self.unanswered[selected] -= 1
            self.note_shortfall(context, selected, -1)
            books.requests[selected] -= 1
            books.requests[arm] += 1
            books.all_stated += books.stated[arm] - books.stated[selected]
            self.note_shortfall(context, arm, 1)
        else:
            self.add_request(context, arm)
        if reward is None:
            self.check_growth(arm, 0)
        else:
            self.record(context, arm, 0, reward)

    def record(self, context, arm, metric, value):
        books, weights = self.books, self.catch_up().weights[metric, arm]
        sums = books.arms[metric][arm]
        usual, own = np.clip([sums.gram[0] / (sums.count or 1), context] @ weights, 0, 1)
        adjusted = value * usual / own if own and sums.count else value
        if sums.count and own < usual:
            adjusted = 1 - (1 - value) * (1 - usual) / (1 - own)
        books.traffic[metric].add(np.ones(1), value)
        sums.add(context, value)
        if metric == COST:
            books.billed += books.stated[arm]
        elif sums.watch(adjusted):
            self.changes, self.due = self.changes + 1, True
        self.check_growth(arm, metric)

    def set_cost(self, arm, cost):
        self.books.stated[arm], self.books.arms[COST][arm] = cost, Sums(self.books.width)
        self.due = True

    def check_growth(self, arm, metric):
        books, planned, size = self.books, self.plan.books, len(self.books.stated)
        growth, shortest, wait = (
            (1 / 16, 1 / 2, 24 + 2 * size) if books.width > 1 else (1 / 32, 1 / 16, 0)
        )
        since = books.requests.sum() - planned.requests.sum()
        grades = books.traffic[0].count
        if (fresh := grades - planned.traffic[0].count) > since:
            since = fresh * max(books.requests.sum() / grades, 1)
        has_grown = books.arms[metric][arm].count >= 1.125 * planned.arms[metric][arm].count + 1
        is_late = since > 0 and since >= min(growth * books.requests.sum(), 400)
        self.due |= since + 1 >= size * shortest and (is_late or (has_grown and since >= wait))
