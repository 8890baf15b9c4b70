"""The names of a batch's outputs. They mirror the inputs' folders, and an input keeps its name for good."""

from __future__ import annotations

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import count
from pathlib import Path

from calipers import systems
from calipers.batch.fingerprints import input_fingerprint
from calipers.batch.journal import Claim, Journal
from calipers.core.task import Task
from calipers.images.formats import image_stem
from calipers.images.names import folded, safe_name
from calipers.outputs import saving

_MAX_STEM_BYTES = 600  # macOS allows 1,024 in a whole path
_BESIDE_A_STEM = 60  # in an output's path, at most: its kind's folder, a date and an ending
_CODE_LENGTH = 8


class Naming:
    """Gives each input the name that it has in the journal, or else a free one. Nothing is stored until `save`.

    Args:
        named: The files and folders that the user gave. The folder that holds them all is the one that is mirrored.

    Attributes:
        stems: By input, in order. An input that is listed twice is there once.
    """

    def __init__(self, task: Task, paths: Sequence[Path], named: Sequence[Path], out: Path, journal: Journal) -> None:
        self._journal, self._out = journal, os.path.realpath(out)
        self._claims = journal.claims()
        self._roots: list[str] = journal.fact("roots", [])
        self._changed: dict[str, Claim] = {}
        inputs = _by_source(paths)
        if (earlier_out := journal.fact("out", self._out)) != self._out:
            self._follow_move(earlier_out, inputs)
        stems = {claim.source: claim.stem for claim in self._claims.values()}
        if new := {source: path for source, path in inputs.items() if source not in stems}:
            stems |= self._recognised(new, [claim for claim in self._claims.values() if claim.source not in inputs])
            taken, tops = _Taken(task, self._claims, self._out), _tops(named or paths)
            # Of namesakes that come together, masks/a.png goes to a.png, and not to a.jpg or a_thickness.
            for source in sorted(new, key=lambda source: (not source.endswith(".png"), len(source))):
                if source not in stems:
                    stems[source] = self._new_stem(source, new[source], tops, taken)
        self.stems = {path: stems[source] for source, path in inputs.items()}

    def __contains__(self, folded_stem: object) -> bool:
        """Whether any input, of this run or an earlier one, has the name."""
        return folded_stem in self._claims

    def save(self) -> None:
        self._journal.add_claims(self._changed.values(), roots=self._roots, out=self._out)

    def _claim(self, claim: Claim) -> None:
        self._claims[folded(claim.stem)] = self._changed[claim.stem] = claim

    def _follow_move(self, earlier_out: str, inputs: dict[str, Path]) -> None:
        """The output folder was moved or copied. Inputs that went with it lie at the same path from it as before."""

        def moved(path: str) -> str:
            try:
                return os.path.normpath(Path(self._out, os.path.relpath(path, earlier_out)))
            except ValueError:  # it was on another drive
                return path

        known = {claim.source for claim in self._claims.values()}
        for claim in [each for each in self._claims.values() if each.source and each.source not in inputs]:
            if (source := moved(claim.source)) not in known and Path(source).parent.is_dir():
                self._claim(claim._replace(source=source))
        self._roots += [root for root in map(moved, self._roots) if root not in self._roots and Path(root).is_dir()]

    def _recognised(self, new: dict[str, Path], absent: Iterable[Claim]) -> dict[str, str]:
        """The names of known inputs that are at another path now: they have the same content, and a like place."""
        by_place: dict[str, list[Claim]] = defaultdict(list)
        for claim in filter(lambda claim: claim.source, absent):
            by_place[folded(claim.place)].append(claim)
            by_place[claim.source].append(claim)  # a folder's only series has been joined by another,
            by_place[f"{Path(claim.source).parent}/"].append(claim)  # or the others have gone
            if not Path(claim.source).exists() and self._journal.history(claim.stem).input:
                by_place[folded(claim.place).partition("/")[2]].append(claim)  # the mirrored folder itself was renamed
        stems = {}
        for source, path in new.items() if by_place else ():
            parts = _absolute(path).parts
            places = [folded("/".join(parts[start:])) for start in range(1, len(parts))]
            if not path.is_file():
                places += [str(Path(source).parent), f"{source}/"]
            candidates = [each for place in places for each in by_place.get(place, ())]
            content = input_fingerprint(path) if candidates else ""
            for claim in (each for each in candidates if self._claims[folded(each.stem)] is each):
                history = self._journal.history(claim.stem)
                if (content and history.input == content) or (history.older_row and folded(claim.place) in places):
                    self._claim(claim._replace(source=source))
                    stems[source] = claim.stem
                    break
        return stems

    def _new_stem(self, source: str, path: Path, tops: Sequence[str], taken: _Taken) -> str:
        full = str(_absolute(path))
        root = next((root for root in (*self._roots, *tops) if _holds(root, full)), None) or str(Path(full).parent)
        if root not in self._roots:
            self._roots.append(root)
        top = os.path.basename(root)  # noqa: PTH119  # faster
        below = full[len(root) :].lstrip(os.sep).replace(os.sep, "/")
        stem = next(filter(taken.is_free, self._choices(source, top, below or top)))
        self._claim(Claim(stem, source, f"{top}/{below}" if below else top))
        taken.add(stem)
        return stem

    def _choices(self, source: str, top: str, below: str) -> Iterator[str]:
        """The plain name first. A namesake gets its folder's name, or its suffix, or at last a code."""
        *folders, name = below.split("/")
        folders, stem = [*map(safe_name, folders)], safe_name(image_stem(Path(name)))
        yield (plain := "/".join([*folders, stem]))
        if (holder := self._claims.get(folded(plain))) and Path(holder.source).parent != Path(source).parent:
            yield f"{safe_name(top)}/{plain}"
        yield "/".join([*folders, safe_name(name).replace(".", "-")])
        for attempt in count():
            code = hashlib.sha256(os.fsencode(f"{below}{attempt}")).hexdigest()[:_CODE_LENGTH]
            yield "/".join([*folders, f"{stem}-{code}"])
            yield f"{safe_name('-'.join([*folders[-1:], stem]))}-{code}"
            yield from (f"{stem[:20]}-{code}", code)


class _Taken:
    """The stems in use, to tell whether a new one's files could have the name of their files or folders."""

    def __init__(self, task: Task, folded_stems: Iterable[str], out: str) -> None:
        room = max(systems.MAX_WINDOWS_PATH - len(out) - _BESIDE_A_STEM, _CODE_LENGTH)
        self._max_length = room if systems.IS_WINDOWS else _MAX_STEM_BYTES
        kinds = saving.endings_by_kind(task)
        self._endings = {folded(ending) for endings in kinds for ending in endings}
        # With ".png" and "_map.png" in one folder, "a" and "a_map" are namesakes.
        pairs = [(long, short) for endings in kinds for long in endings for short in endings if long != short]
        self._tails = {folded(long.removesuffix(short)) for long, short in pairs if long.endswith(short)}
        self._stems: set[str] = set()
        self._folders: set[str] = set()
        for stem in folded_stems:
            self.add(stem)

    def add(self, stem: str) -> None:
        self._stems.add(stem := folded(stem))
        self._folders.update(_folders_of(stem))

    def is_free(self, stem: str) -> bool:
        stem = folded(stem)
        rivals = [stem, *(stem + tail for tail in self._tails), *map(stem.removesuffix, self._tails)]
        for folder in set(_folders_of(stem)) - self._folders:
            rivals += [folder.removesuffix(ending) for ending in self._endings if folder.endswith(ending)]
        names_a_folder = self._folders and any(stem + ending in self._folders for ending in self._endings)
        fits = len(stem) <= self._max_length and len(stem.encode()) <= _MAX_STEM_BYTES
        return self._stems.isdisjoint(rivals) and not names_a_folder and fits


def _folders_of(stem: str) -> Iterator[str]:
    while stem := stem.rpartition("/")[0]:
        yield stem


def _by_source(paths: Iterable[Path]) -> dict[str, Path]:
    """The inputs by their real paths, which are the same from any working folder and through any link."""
    real_folder = cache(os.path.realpath)
    inputs: dict[str, Path] = {}
    for path in paths:
        folder, name = os.path.split(path)
        is_plain = name not in (os.curdir, os.pardir) and not os.path.islink(path)  # noqa: PTH114  # never raises
        inputs.setdefault(os.path.join(real_folder(folder), name) if is_plain else os.path.realpath(path), path)  # noqa: PTH118
    return inputs


def _absolute(path: Path) -> Path:
    """Links keep the names that the user knows them by, as far as any ".." allows."""
    if os.pardir not in path.parts:
        return path.absolute()
    end = len(path.parts) - path.parts[::-1].index(os.pardir)
    return Path(os.path.realpath(Path(*path.parts[:end])), *path.parts[end:])


def _tops(named: Iterable[Path]) -> list[str]:
    """On each drive, the deepest folder that holds all that was named. A mistyped name has no say."""
    drives = defaultdict(set)
    for path in map(_absolute, named):
        if os.path.exists(path):  # noqa: PTH110  # never raises
            drives[path.anchor].add(path if path.is_dir() else path.parent)
    return [os.path.commonpath(folders) for folders in drives.values()]


def _holds(folder: str, path: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)
