"""Simulated contextual deployments whose true means are known, for the report's estimates."""

from contextlib import closing

import numpy as np

import satcore as sc
from satcore import serving
from satcore.cli._contributions.segments import estimates_of
from satcore.cli._segments import segments_of
from satcore.cli._slots import Slots
from satcore.serving._stores import store_at
from support_serving import WINDOW, Clock, worker

COUNTRIES = ["secret-de", "secret-fr", "secret-it"]


class Shop:
    """Visitors and arms. `personal` scales the effects that differ among the arms.

    Those are of "country", "age" and "member". "hour" moves all arms alike, by `common`, and
    "browser", "noise" and the items' "colour" do nothing. With `values` the arms have prices, and
    with the family "revenue" a sale's size depends on the arm, and by `sizes` on "basket" too.
    `vector` hides "age" and "hour" in an embedding, "taste", and adds a useless one, "junk".
    """

    def __init__(
        self,
        seed,
        arms,
        *,
        items,
        family="bernoulli",
        personal=1.0,
        common=0.5,
        values=False,
        sizes=0.0,
        vector=False,
    ):
        rng = self.rng = np.random.default_rng(seed)
        self.family, self.common, size = family, common, 1500
        country = rng.choice(3, size, p=[0.6, 0.3, 0.1])
        age, self.hour = rng.normal(size=size) + 0.5 * country, rng.normal(size=size)
        member = rng.random(size) < 0.3
        columns = {
            "country": np.take(COUNTRIES, country),
            "age": 40 + 10 * age,
            "member": member * 1.0,
            "hour": 12 + 3 * self.hour,
            "browser": rng.choice(["x", "y", "z"], size),
            "noise": rng.normal(size=size),
        }
        more = np.random.default_rng(seed + 1)
        self.prices = more.uniform(5, 40, arms).round() if values or family == "revenue" else 1
        self.values = dict(enumerate(self.prices.tolist())) if values else None
        self.sizes = np.ones((size, arms)) * self.prices
        if family == "revenue":
            columns["basket"] = more.uniform(-1, 1, size)
            self.sizes += 5 * sizes * np.outer(columns["basket"], (-1) ** np.arange(arms))
        if vector:
            del columns["age"], columns["hour"]
            columns["taste"] = np.column_stack([age, self.hour]) @ more.normal(size=(2, 48))
            columns["junk"] = more.normal(size=(size, 4))
        rows = zip(*(each.tolist() for each in columns.values()), strict=True)
        self.visitors = [dict(zip(columns, row, strict=True)) for row in rows]
        kinds = np.arange(arms) % 4 if items else np.arange(arms)
        price, tastes = rng.normal(size=arms), rng.normal(0, 0.5, (5, kinds.max() + 1))[:, kinds]
        own = tastes[country] + np.outer(age, tastes[3]) + np.outer(member, tastes[4])
        self.scores = personal * own + common * self.hour[:, None] - 0.25 * price
        self.scores += rng.normal(0, 0.1, arms)
        self.items = {
            i: {"kind": f"k{kinds[i]}", "price": 30 + 5 * price[i], "colour": "rgb"[i % 3]}
            for i in range(arms * items)
        }
        self.arms = arms

    def means(self):
        scores = self.scores
        return 1 / (1 + np.exp(2.5 - scores)) if self.family != "gaussian" else 5 + scores

    def serve(self, url, pages, weights=(1,), threshold=None, **options):
        """Serve that many slates, and keep what the model would then choose for each visitor."""
        is_rate, clock, rng = self.family != "gaussian", Clock(), self.rng
        policy = sc.ContextualSatThompson(
            self.arms,
            threshold or (0.3 * float(np.mean(self.prices)) if is_rate else 7.0),
            features=sc.Features.from_sample(self.visitors),
            items=self.items or None,
            family=self.family,
            values=self.values,
            **options,
        )
        means, self.weights = self.means(), np.array(weights)
        with worker(url, clock, policy, position_weights=list(weights)) as served:
            for page, who in enumerate(rng.integers(len(self.visitors), size=pages), 1):
                for each in served.slate(len(weights), context=self.visitors[who]):
                    mean = means[who, each.arm] * weights[each.position]
                    if reward := rng.random() < mean if is_rate else mean + 2 * rng.normal():
                        if self.family == "revenue":
                            reward = self.sizes[who, each.arm] * rng.gamma(10, 0.1)
                        served.reward(each.ticket, reward)
                if page % (pages // 20) == 0:
                    clock.time += 60 * WINDOW
                    served.sync()
            self.learned = served.learned_policy()
        return self

    def truth(self):
        """The true mean for a view of the model's best slates, and of the best fixed one."""
        size, means = len(self.weights), self.means() * self.sizes
        predicted = np.array(
            [[each.mean for each in self.learned.predict(v).values()] for v in self.visitors]
        )
        if self.values:
            predicted *= [self.values[arm] for arm in self.learned.arms]
        order = np.take(self.learned.arms, np.argsort(-predicted)[:, :size])
        personal = np.take_along_axis(means, order, 1).mean(axis=0)
        fixed = np.sort(means.mean(axis=0))[::-1][:size]
        return personal @ self.weights / size, fixed @ self.weights / size


def estimates(url):
    """The estimates of the only segment."""
    live = serving.read(url)
    with closing(store_at(url, "default")) as store:
        found = estimates_of(store, live, segments_of(live, None), Slots.of(live).worths, False)
    (only,) = found.values()
    return only
