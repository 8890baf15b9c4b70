"""`python -m calipers.phantoms FOLDER` writes every task's samples, as in sample_data."""

import importlib
import sys
from pathlib import Path

from calipers.tasks import task_names

if len(sys.argv) != 2:
    sys.exit(__doc__)
for name in task_names():
    importlib.import_module(f"calipers.phantoms.{name.replace('-', '_')}").write_samples(Path(sys.argv[1], name))
