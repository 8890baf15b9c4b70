"""`python -m calipers.phantoms FOLDER` writes every task's samples, as in sample_data."""

import sys
from pathlib import Path

from calipers.phantoms import carotid_wall, fetal_abdomen, fetal_biometry, fetal_femur, fetal_head, left_ventricle

if len(sys.argv) != 2:
    sys.exit(__doc__)
for module in (carotid_wall, fetal_abdomen, fetal_biometry, fetal_femur, fetal_head, left_ventricle):
    module.write_samples(Path(sys.argv[1], module.__name__.rpartition(".")[2].replace("_", "-")))
