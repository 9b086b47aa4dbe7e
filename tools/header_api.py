"""Lists what the public C and C++ headers declare, without bodies, comments or the names of parameters.

It reads formatted code of ours, so it needs to know little: where a statement ends, and which braces open a scope.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

IGNORED = re.compile(r"//.*|/\*(?s:.*?)\*/|^#.*|\[\[.*?\]\]", re.MULTILINE)
TOKEN = re.compile(r'\s*(?:"(?:\\.|[^"\\])*"|\boperator(?:\(\)|[^\w\s(]+)|\w+|::|\S)')
SCOPE = re.compile(r"(namespace|class|struct|enum class|enum)\b ?([\w:]*)(?: final)?( : .*)?")
PARAMETER_NAME = re.compile(r"(?<=[\w>&*]) \w+(?=[,)]| = )")
CLOSERS = {"(": ")", "{": "}", "<": ">"}


class Reader:
    def __init__(self, source: str) -> None:
        self.tokens = iter(TOKEN.findall(IGNORED.sub("", source)))

    def group(self, opener: str) -> str:
        """The text up to the bracket that closes the one just read."""
        depth, text = 1, ""
        while depth:
            text += (token := next(self.tokens))
            depth += (token.strip() == opener) - (token.strip() == CLOSERS[opener])
        return text

    def statement(self) -> tuple[str, str]:
        """The next one, and what ended it: a semicolon, a label's colon, or a brace that opens or closes a scope."""
        text = outside = ""
        initializes_members = False
        for token in self.tokens:
            symbol, plain = token.strip(), re.sub(r"(?<=\() | (?=[,)])", "", " ".join(text.split()))
            is_function = "(" in outside and " =" not in outside
            if symbol in (";", "}") or (symbol == ":" and plain in ("public", "protected", "private")):
                return plain, symbol
            if symbol == "{" and (SCOPE.fullmatch(plain) or plain == 'extern "C"'):
                return plain, symbol
            if symbol == "{" and is_function and not (initializes_members and outside[-1] not in "({"):
                self.group(symbol)
                return plain, ";"
            if symbol == "<" and plain == "template":
                self.group(symbol)
                text = outside = ""
                continue
            initializes_members |= symbol == ":" and is_function
            outside += token
            inner = self.group(symbol) if symbol in ("(", "{") else ""
            text += "" if initializes_members else token + inner
        return "", "}"

    def declarations(self, scope: str = "", is_public: bool = True) -> Iterator[tuple[str, str]]:
        while (found := self.statement()) != ("", "}"):
            text, end = found
            if end == ":":
                is_public = text != "private"
            elif end == "{":
                inner = list(self.scope(scope, text))
                yield from inner if is_public else ()
            elif text and is_public:
                # A lambda that computes a constant is a body too.
                yield scope, tidy(text.partition(" = [")[0])

    def scope(self, outer: str, head: str) -> Iterator[tuple[str, str]]:
        kind, name, _ = match.groups() if (match := SCOPE.fullmatch(head)) else ("", "", "")
        scope = "::".join(filter(None, [outer, name]))
        if kind.startswith("enum"):
            members = self.group("{").removesuffix("}").split(",")
            yield from ((scope, member.strip()) for member in members if member.strip())
            return
        if kind in ("class", "struct"):
            yield outer, head
        yield from self.declarations(scope, is_public=kind != "class")


def tidy(declaration: str) -> str:
    """Leaves out what a caller cannot notice."""
    declaration = re.sub(r"\binline | override\b| = default$", "", declaration)
    return re.sub(r"\(.*\)", lambda parameters: PARAMETER_NAME.sub("", parameters[0]), declaration)


def declarations(source: str) -> list[tuple[str, str]]:
    """Each declaration's scope and text. What is private, or in a namespace `detail`, is left out."""
    return [(scope, text) for scope, text in Reader(source).declarations() if "detail" not in scope.split("::")]


def extends(old: str, new: str) -> bool:
    """Whether `new` is `old` with more parameters, which have defaults."""
    start, bracket, end = old.rpartition(")")
    if not (bracket and new.startswith(start) and new.endswith(bracket + end)):
        return False
    added = new[len(start) : len(new) - len(end) - 1]
    # After one default, the language demands them of all the rest.
    return re.match(r"[^,]* = " if start.endswith("(") else r", [^,]* = ", added) is not None
