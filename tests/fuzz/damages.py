"""Over 1,000 random damages, each followed by a repair. See `make fuzz`."""

import logging
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from support_damage import KINDS, trials

ROUNDS = 17

logging.disable()
counts = Counter()
with TemporaryDirectory() as folder:
    for kind in KINDS:
        for table, outcome in trials(kind, Path(folder), ROUNDS):
            counts.update(damages=1, reported=outcome.is_reported, lossy=not outcome.is_harmless)
            if not outcome.is_right:
                counts.update(failed=1)
                print(kind, table, outcome)
print(dict(counts))
sys.exit(bool(counts["failed"]))
