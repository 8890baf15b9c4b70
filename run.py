"""Set Calipers up in .venv and try it. Needs only Python 3.10 or later.

python run.py samples    measure the sample images
python run.py test       run the tests; further arguments go to pytest
python run.py setup      only install, with the development tools
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def python(*arguments: object, **variables: str) -> None:
    if status := subprocess.call([str(PYTHON), *map(str, arguments)], cwd=ROOT, env={**os.environ, **variables}):
        sys.exit(status)


def install(target: str) -> None:
    """Install the checkout, unless that was done since pyproject.toml last changed."""
    stamp = ENVIRONMENT / "calipers-installed"
    version = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if stamp.exists() and stamp.read_text() in (f"{version} {target}", f"{version} .[dev]"):
        return
    print(f"Installing into {ENVIRONMENT}. This takes a few minutes, once.", flush=True)
    if not stamp.exists() and Path(sys.prefix).resolve() != ENVIRONMENT:  # Windows cannot replace a running Python
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    python("-m", "pip", "install", "--quiet", "--upgrade", "pip")
    # setuptools warns every editable install against a folder with the package's name, and the checkout has none.
    unwarned = "ignore:Editable installation"
    python("-m", "pip", "install", "--quiet", "--no-compile", "--editable", target, PYTHONWARNINGS=unwarned)
    stamp.write_text(f"{version} {target}")


def measure_samples() -> None:
    for folder in sorted(path for path in (ROOT / "sample_data").iterdir() if path.is_dir()):
        print(f"\n{folder.name} (synthetic images)", flush=True)
        answers = folder / "answers.csv"
        spacing = ["--spacing-csv", answers] if b"pixel_size_mm" in answers.read_bytes() else []
        exams = ["--exams", folder / "exams.csv"] if (folder / "exams.csv").exists() else []
        out = ROOT / "results" / folder.name
        python("-m", "calipers", "measure", folder.name, folder, "--out", out, *spacing, *exams)


def main(action: str = "", *rest: str) -> None:
    if action not in ("samples", "test", "setup") or sys.version_info < (3, 10):
        sys.exit(__doc__)
    install("." if action == "samples" else ".[dev]")
    if action == "samples":
        measure_samples()
    elif action == "test":
        python("-m", "pytest", "--numprocesses=2", "--dist=loadfile", *rest)  # a file's tests share its servers


if __name__ == "__main__":
    main(*sys.argv[1:])
