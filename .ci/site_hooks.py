"""What MkDocs needs to build the manual from the checkout as it is laid out."""

import shutil
from pathlib import Path

from mkdocs.structure.files import File, Files
from pygments.formatters import HtmlFormatter

ROOT = Path(__file__).resolve().parents[1]
PUBLISHED = (
    "*.md",
    "CITATION.cff",
    "docs/**/*.*",
    "monai_bundles/*/LICENSE",
    "monai_bundles/*/docs/*",
    "tests/plugin/calipers-discs/calipers_discs/__init__.py",
    "tests/training/stock_train.json",
)
PACKAGES = {"calipers": "src/calipers", "calipers/networks": "networks", "calipers/transforms": "transforms"}


def on_startup(**_):
    """mkdocstrings reads the source, and needs it in its installed shape, where networks/ is calipers.networks."""
    shutil.rmtree(ROOT / "build/api", ignore_errors=True)
    for package, folder in PACKAGES.items():
        for source in (ROOT / folder).rglob("*.py"):
            copy = ROOT / "build/api" / package / source.relative_to(ROOT / folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            # It shows code as code only under the plural heading.
            copy.write_bytes(source.read_bytes().replace(b" Example:", b" Examples:"))


def on_files(files, config):
    """Root the site at the checkout, so that the same links work here and in a browser of the repository."""
    paths = sorted(path.relative_to(ROOT).as_posix() for pattern in PUBLISHED for path in ROOT.glob(pattern))
    published = [File(path, str(ROOT), config.site_dir, config.use_directory_urls) for path in paths]
    published.append(File.generated(config, "code.css", content=HtmlFormatter().get_style_defs(".highlight")))
    return Files([*published, *(file for file in files if file.src_dir != config.docs_dir)])
