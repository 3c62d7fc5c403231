"""Draw the README's picture: python docs/draw_picture.py docs/satisficing.png"""

import sys

import numpy as np
from matplotlib import pyplot

import satcore as sc

RATES, THRESHOLD = np.linspace(0.005, 0.04, 50), 0.033

evaluator = sc.Evaluator(
    sc.BernoulliBandit(RATES), 200_000, 100, THRESHOLD, seed=0, checkpoints=200
)
results = evaluator.run(
    {"SatGittins": sc.SatGittins(50, THRESHOLD), "Thompson sampling": sc.Thompson(50)}
)
figure, axes = pyplot.subplots(1, 2, figsize=(9, 2.9), layout="constrained")
titles = "Clicks lost against a rate of 3.3%", "Clicks lost against the best arm"
for ax, measure, title in zip(axes, ("satisficing_regret", "regret"), titles, strict=True):
    results.plot(measure, ax=ax)
    ax.set(title=title, xlabel="Views", ylabel="", ylim=(0, 1.15 * ax.get_ylim()[1]))
    ax.legend(loc="center right" if ax is axes[0] else "upper left", frameon=False)
figure.savefig(sys.argv[1], dpi=100)
