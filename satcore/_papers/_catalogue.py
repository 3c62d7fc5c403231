"""Every experiment, by name."""

from satcore._papers import _mdps, _michel, _rouyer

EXPERIMENTS = {
    experiment.name: experiment
    for experiment in (
        _michel.FIGURE_1,
        _michel.FIGURE_2,
        _michel.FIGURE_3,
        _rouyer.FIGURE_1,
        _rouyer.FIGURE_2,
        _mdps.DETERMINISTIC,
        _mdps.RIVER_SWIM,
    )
}
