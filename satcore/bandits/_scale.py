"""The name under which serving imports `stated_scale`."""

from satcore._stats.scale import stated_scale as stated_scale
