"""Formulas as MathML, which browsers typeset with no script and no download."""

import html
from xml.etree import ElementTree

from latex2mathml.converter import convert_to_element

_LONGEST = 20_000  # characters of LaTeX; a longer formula is unreadable when typeset
_LINKS_AND_STYLES = ("xmlns", "href", "src", "style", "class", "id")


def mathml(latex: str) -> str | None:
    """None if it cannot be typeset.

    The converter's own text output leaves `\\text{<b>}` as markup, so its tree is written here.
    """
    if len(latex) > _LONGEST:
        return None
    try:
        tree = convert_to_element(latex, display="block")
    except Exception:  # its errors share no base class
        return None
    for node in tree.iter():
        node.text = html.unescape(node.text or "")
        for name in _LINKS_AND_STYLES:
            node.attrib.pop(name, None)
    return ElementTree.tostring(tree, encoding="unicode", method="html")
