"""Read XML within limits."""

from __future__ import annotations

from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from calipers.errors import CalipersError

MAX_XML_BYTES = 50_000_000
MAX_XML_ELEMENTS = 1_000_000
MAX_XML_DEPTH = 50


class _LimitedBuilder(ElementTree.TreeBuilder):
    _depth = _count = 0

    def start(self, tag: str, attributes: dict[str, str], /) -> Element:
        self._depth += 1
        self._count += 1
        if self._depth > MAX_XML_DEPTH:
            raise CalipersError(f"it is nested too deeply: the limit is {MAX_XML_DEPTH} levels")
        if self._count > MAX_XML_ELEMENTS:
            raise CalipersError(f"it is too large: the limit is {MAX_XML_ELEMENTS:,} elements")
        return super().start(tag, attributes)

    def end(self, tag: str, /) -> Element:
        self._depth -= 1
        return super().end(tag)

    def doctype(self, *_: object) -> None:
        raise CalipersError("it has a DOCTYPE, whose entities could expand without limit")


def read_xml(path: Path) -> Element:
    """The root element."""
    try:
        if path.stat().st_size > MAX_XML_BYTES:
            raise CalipersError(f"it is too large: the limit is {MAX_XML_BYTES:,} bytes")
        return ElementTree.parse(path, ElementTree.XMLParser(target=_LimitedBuilder())).getroot()
    except CalipersError as error:
        raise CalipersError(f"{path.name} is refused: {error}") from error
    except (ElementTree.ParseError, OSError, ValueError, LookupError) as error:
        raise CalipersError(f"{path.name} is not well-formed XML: {error}") from error
