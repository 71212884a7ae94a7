"""`$…$` as MathML, which a browser draws with no script and no download."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from html import unescape
from xml.etree.ElementTree import Element

from annolint.site.page import escape

FORMULA = re.compile(
    r"(?<!`)\$\$(?P<display>[^$`]{1,2000})\$\$"
    r"|\\begin\{align\*?\}(?P<rows>[^$]{1,2000}?)\\end\{align\*?\}"
    # As in pandoc, so that "$5 or $6" stays prose.
    r"|(?<![\\$`])\$(?!\s)(?=(?P<command>[^$\\]{0,2000}\\[A-Za-z])?)"
    r"(?P<inline>[^$`]{1,2000})(?<![\s\\])\$(?!\d)"
    # With no LaTeX command in it, "$HOME/$USER" or "${a}-${b}" is two variables, unlike "$n$th".
    r"(?(command)|(?!(?!(?:th|s)\b)[A-Za-z_{(]))"
)
_ATTRIBUTES = {
    "accent", "columnalign", "displaystyle", "fence", "form", "largeop", "linethickness",
    "lspace", "mathvariant", "maxsize", "minsize", "movablelimits", "rspace", "scriptlevel",
    "separator", "stretchy", "width",
}  # fmt: skip
_COMMAND = re.compile(r"\\[A-Za-z]")
_ARITY = {"mfrac": 2, "mroot": 2, "msub": 2, "msup": 2, "msubsup": 3}
_FUNCTIONS = {"sin", "cos", "tan", "tanh", "log", "ln", "exp", "max", "min"}


def render_formula(match: re.Match[str], symbols: Mapping[str, str]) -> str:
    """`symbols` gives the variable of each tied symbol. What cannot be drawn shows as written."""
    from latex2mathml.converter import convert_to_element

    latex = match["display"] or match["inline"] or rf"\begin{{align*}}{match['rows']}\end{{align*}}"
    if "\\" not in latex.replace("\\\\", "") and _COMMAND.search(latex):
        latex = latex.replace("\\\\", "\\")  # A docstring that is not raw doubles each backslash.
    # The converter garbles `aligned`, but knows its twin.
    latex = latex.replace("{aligned}", "{align*}")
    try:
        body = "".join(_children(convert_to_element(latex), symbols))
    except Exception:  # The converter's errors share no base class.
        return f"<code>{escape(match[0])}</code>"
    display = "" if match["inline"] else ' display="block"'
    return f"<math{display}>{body}</math>"


def symbol_text(command: str) -> str:
    """The character that a command such as `\\theta` draws."""
    from latex2mathml.symbols_parser import convert_symbol

    code = convert_symbol(command)
    return chr(int(code, 16)) if code else command


def _children(element: Element, symbols: Mapping[str, str]) -> Iterator[str]:
    return (_serialize(child, symbols) for child in element)


def _serialize(element: Element, symbols: Mapping[str, str]) -> str:
    """The converter's own output would let the inside of `\\text{…}` through as live HTML."""
    tag, text = element.tag, unescape(element.text or "")
    is_unknown = tag != "mtext" and _COMMAND.match(text)
    if is_unknown or len(element) != _ARITY.get(tag, len(element)):
        raise ValueError(text)
    attributes = {name: value for name, value in element.items() if name in _ATTRIBUTES}
    name = "_".join(unescape("".join(part.itertext())) for part in element) or text
    if tag in ("mi", "msub") and name in symbols:
        attributes["data-var"] = symbols[name]
        symbols = {}
    if tag == "mi" and text in _FUNCTIONS:
        tag, attributes = "mo", {"lspace": "0.1em", "rspace": "0.17em"}
    written = "".join(f' {key}="{escape(value)}"' for key, value in attributes.items())
    return f"<{tag}{written}>{escape(text)}{''.join(_children(element, symbols))}</{tag}>"
