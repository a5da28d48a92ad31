"""ClassAd values, and the part of the expression language that memory requests are written in.

Undefined, error and anything that is not understood all come out as None.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

MAX_EXPRESSION = 2000  # characters
MAX_DEPTH = 40
_MAX_STEPS = 2000

_TOKEN = re.compile(
    r'\s*(\d+\.?\d*(?:[eE][+-]?\d+)?|\.\d+|"(?:\\.|[^"\\])*"|[A-Za-z_][\w.]*'
    r"|=[?!]=|[<>=!]=|&&|\|\||\?:|\S)",
    re.ASCII,
)
_NUMBER = re.compile(r"-?\d{1,18}(\.\d{0,30})?([eE][+-]?\d{1,2})?", re.ASCII)
_STRING = re.compile(r'"((?:[^"]|(?<=\\)")*+)"')
_MEMBER = re.compile(r'\b(\w+) = ("(?:\\.|[^"\\])*"|[^;\]]*)')
_KEYWORDS = {"true": True, "false": False, "undefined": None, "error": None}
_LEVELS = ("?:", "||", "&&", "== != =?= =!= is isnt", "< <= > >=", "+ -", "* / %")
_PRECEDENCE = {sign: level for level, signs in enumerate(_LEVELS, 1) for sign in signs.split()}

# A node is its operator or function and then its operands, or one of these two leaves.
Tree = tuple[Any, ...]
_CONSTANT, _ATTRIBUTE = object(), object()


def _as_number(text: str) -> float | None:
    if not (number := _NUMBER.fullmatch(text)):
        return None
    return float(text) if number[1] or number[2] else int(text)


class Ad:
    """Attributes by lower-case name, as unevaluated text."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self.texts = texts
        self._steps = 0

    def value(self, name: str) -> Any:
        self._steps = 0
        try:
            return self._lookup(name, 0)
        except (ValueError, TypeError, ArithmeticError):
            return None

    def number(self, *names: str) -> float | None:
        """The first of the attributes that is a number and not negative."""
        for name in filter(self.texts.__contains__, names):
            value = self.value(name)
            if isinstance(value, str):
                value = _as_number(value)  # quoted on its way through some other tool
            if type(value) in (int, float) and 0 <= value < 2**53:
                return value  # type: ignore[no-any-return]
        return None

    def text(self, *names: str) -> str | None:
        """The first of the attributes that is text. An unexpanded `$$(...)` is none."""
        for name in filter(self.texts.__contains__, names):
            value = self.value(name)
            if isinstance(value, str) and value.strip() and not value.startswith("$$("):
                return value
        return None

    def is_literal(self, name: str) -> bool:
        return bool(_NUMBER.fullmatch(self.texts.get(name, "")))

    def members(self, name: str) -> Ad:
        """A nested ad, `[ a = 1; b = "x" ]`."""
        text = self.texts.get(name, "")[:MAX_EXPRESSION]
        return Ad({key.lower(): value.strip() for key, value in _MEMBER.findall(text)})

    def _lookup(self, name: str, depth: int) -> Any:
        text = self.texts.get(name)
        if text is None:
            outer, _, member = name.partition(".")
            nested = self.members(outer).texts if member else {}
            return _as_number(nested.get(member, ""))
        if (number := _as_number(text)) is not None:
            return number
        # A backslash escapes only a quote, and the last quote closes the string even after one.
        if len(text) > 1 and text[0] == text[-1] == '"' and _STRING.fullmatch(f'{text[:-1]} "'):
            return text[1:-1].replace('\\"', '"')
        return self._evaluate(_parse(text), depth + 1) if len(text) <= MAX_EXPRESSION else None

    def _evaluate(self, tree: Tree, depth: int) -> Any:
        self._steps += 1
        if depth > MAX_DEPTH or self._steps > _MAX_STEPS:
            raise ValueError("too involved")
        kind, *parts = tree
        if kind == _CONSTANT:
            return parts[0]
        if kind == _ATTRIBUTE:
            return self._lookup(parts[0], depth)
        if kind == "ifthenelse":
            condition, then, otherwise = parts
            choice = self._evaluate(condition, depth + 1)
            if choice is None or isinstance(choice, str | list):
                return None
            return self._evaluate(then if choice else otherwise, depth + 1)
        values = [self._evaluate(part, depth + 1) for part in parts]
        if kind in _TOLERANT:
            return _TOLERANT[kind](*values)
        if kind not in _STRICT:
            raise ValueError("not understood")
        if kind in ("max", "min") and len(values) == 1 and isinstance(values[0], list):
            values = [value for value in values[0] if value is not None]
        if None in values:
            return None
        if kind in ("==", "!=") and all(isinstance(value, str) for value in values):
            values = [value.lower() for value in values]
        elif kind != "quantize" and not all(isinstance(value, int | float) for value in values):
            raise ValueError("not a number")
        result = _STRICT[kind](*values)
        return result if abs(result) < 2**63 else None


def _divide(a: float, b: float) -> float:
    if isinstance(a, int) and isinstance(b, int):
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    return a / b


def _quantize(value: float, steps: float | list[float]) -> float:
    """The first listed step that is large enough, or else a multiple of the last."""
    *lower, last = steps if isinstance(steps, list) else [steps]
    return next((step for step in lower if step >= value), math.ceil(value / last) * last)


def _same(a: Any, b: Any) -> bool:
    return type(a) is type(b) and a == b


def _either(a: Any, b: Any) -> bool | None:
    return True if a or b else None if None in (a, b) else False


def _both(a: Any, b: Any) -> bool | None:
    return False if 0 in (a, b) else None if None in (a, b) else True


# These give an answer even where an operand is undefined.
_TOLERANT: dict[str, Callable[..., Any]] = {
    "{": lambda *items: list(items),
    "?:": lambda a, b: b if a is None else a,
    "||": _either,
    "&&": _both,
    "=?=": _same,
    "is": _same,
    "=!=": lambda a, b: not _same(a, b),
    "isnt": lambda a, b: not _same(a, b),
    "isundefined": lambda a: a is None,
}
_STRICT: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": lambda a, b: a - b * int(a / b),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "!": operator.not_,
    "max": lambda *numbers: max(numbers),
    "min": lambda *numbers: min(numbers),
    "int": int,
    "real": float,
    "floor": math.floor,
    "ceiling": math.ceil,
    "round": round,
    "pow": lambda a, b: type(a * b if b >= 0 else 0.0)(math.pow(a, b)),
    "quantize": _quantize,
}


@lru_cache(maxsize=256)
def _parse(text: str) -> Tree:
    tokens = ["", *reversed(_TOKEN.findall(text))]
    tree = _expression(tokens, 0, 0)
    if tokens != [""]:
        raise ValueError("text after the expression")
    return tree


def _expression(tokens: list[str], level: int, depth: int) -> Tree:
    tree = _operand(tokens, depth + 1)
    while _PRECEDENCE.get(sign := tokens[-1].lower(), 0) > level:
        tokens.pop()
        tree = (sign, tree, _expression(tokens, _PRECEDENCE[sign], depth + 1))
    if level == 0 and _take(tokens, "?"):
        then = _expression(tokens, 0, depth + 1)
        _expect(tokens, ":")
        return ("ifthenelse", tree, then, _expression(tokens, 0, depth + 1))
    return tree


def _operand(tokens: list[str], depth: int) -> Tree:
    if depth > MAX_DEPTH or not tokens[-1]:
        raise ValueError("too deep, or unfinished")
    token = tokens.pop()
    word = token.lower()
    if token in "+-":
        return (token, (_CONSTANT, 0), _operand(tokens, depth + 1))
    if token == "!":
        return (token, _operand(tokens, depth + 1))
    if token == "(":
        tree = _expression(tokens, 0, depth)
        _expect(tokens, ")")
        return tree
    if token == "{":
        return (token, *_arguments(tokens, "}", depth))
    if token[0] == '"' and len(token) > 1:
        return (_CONSTANT, token[1:-1].replace('\\"', '"'))
    if token[0] in ".0123456789":
        return (_CONSTANT, int(token) if token.isdigit() else float(token))
    if not (token[0].isalpha() or token[0] == "_"):
        raise ValueError("not an operand")
    if _take(tokens, "("):
        return (word, *_arguments(tokens, ")", depth))
    if word in _KEYWORDS:
        return (_CONSTANT, _KEYWORDS[word])
    return (_ATTRIBUTE, word.removeprefix("my."))


def _arguments(tokens: list[str], closing: str, depth: int) -> list[Tree]:
    items: list[Tree] = []
    while not _take(tokens, closing):
        if items:
            _expect(tokens, ",")
        items.append(_expression(tokens, 0, depth))
    return items


def _take(tokens: list[str], wanted: str) -> bool:
    return tokens[-1] == wanted and bool(tokens.pop())


def _expect(tokens: list[str], wanted: str) -> None:
    if not _take(tokens, wanted):
        raise ValueError(f"no {wanted}")
