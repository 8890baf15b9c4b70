"""`python -m calipers.phantoms FOLDER` writes every task's samples, as in sample_data."""

import sys
from pathlib import Path

from calipers.phantoms import carotid_wall, fetal_head, left_ventricle

if len(sys.argv) != 2:
    sys.exit(__doc__)
for name, module in {"carotid-wall": carotid_wall, "fetal-head": fetal_head, "left-ventricle": left_ventricle}.items():
    module.write_samples(Path(sys.argv[1], name))
