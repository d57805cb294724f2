"""Cut typed mathematics and LaTeX into tokens. Only layout is passed over; whatever is unknown stays, as UNKNOWN."""

import re
from dataclasses import dataclass

from symgeom.activation.reading import names
from symgeom.activation.reading.constants import DECIMAL
from symgeom.activation.reading.spelling import GREEK, error_at, latin_name, normalised, parameter_name


@dataclass
class Token:
    kind: str
    text: str
    position: int
    spaced: bool = False  # whether a space that shows comes before it
    is_latex: bool = False


def _table(**kinds: str) -> dict[str, tuple[str, str]]:
    """From each kind's spellings, where `a→b` spells b, to the kind and text of each spelling."""
    pairs = ((kind, *word.partition("→")[::2]) for kind, words in kinds.items() for word in words.split())
    return {word or "→": (kind, meaning or word) for kind, word, meaning in pairs}


_FIXED = _table(
    SIGN="+ -",
    TIMES=r"* .* \cdot \times \ast \odot \otimes \cdotp",
    OVER=r"/ ./ \div",
    POWER="^ ** .^",
    SUB="_",
    COMPARE=r"< > <= >= == != \le→<= \leq→<= \leqslant→<= \leqq→<= \ge→>= \geq→>= \geqslant→>= \geqq→>= \lt→< \gt→>"
    r" \ne→!= \neq→!=",
    EQUALS=r"= := ≔ ≡ ≜ ≐ \doteq \triangleq \coloneqq \equiv \defeq",
    ROUGHLY=r"≈ ≃ \approx \simeq",
    ARROW=r"-> → ↦ \to \mapsto \rightarrow \longmapsto",
    OPEN=r"( [ { \{→⦃ \lbrace→⦃ \lbrack→[",
    CLOSE=r") ] } \}→⦄ \rbrace→⦄ \rbrack→]",
    BAR=r"| \vert \mid \| \Vert",
    BAR_OPEN=r"\lvert \lVert",
    BAR_CLOSE=r"\rvert \rVert",
    COMMA=",",
    SEMICOLON=";",
    COLON=r": \colon",
    PERIOD=".",
    AMPERSAND="&",
    GAP=r"\quad \qquad",
    FRACTION=r"\frac \dfrac \tfrac \cfrac \nicefrac \sfrac",
    ROOT=r"\sqrt √",
    FUNCTION="∛→cbrt",
    NAME=r"∞→inf \infty→inf \ell→ell",
    IF="if If for when",
    ELSE="else",
    OTHERWISE="otherwise Otherwise elsewhere o.w o/w",
    AND=r"and ∧ && \wedge \land \&",
    OR=r"or ∨ \vee \lor",
    NOT=r"not ¬ \neg \lnot",
    IN=r"in ∈ \in",
    WHERE="with",
    RETURN="return",
    TRUTH="True False None",
)
_FONTS = r"\\(?:operatorname\*?|mathop|math(?:rm|it|sf|tt|bf|cal)|text(?:rm|it|sf|tt|bf|normal|sc)?|mbox|boldsymbol|bm)"
_SIZES = r"\\(?:left|right|middle|[bB]igg?[lrm]?)"
_WRAPPERS = r"(?:equation|align|aligned|gather|multline|split|eqnarray|displaymath|math)\*?"
_END = "(?![A-Za-z])"
_RULES = {
    "BEGIN": rf"\\begin\{{d?cases\*?\}}"
    rf"|{_SIZES}\s*(?:\\\{{|\\lbrace)\s*\\begin\{{(?:array\}}\s*\{{[lcr@{{}} ]*|matrix|aligned)\}}",
    "END": r"\\end\{d?cases\*?\}|\\end\{(?:array|matrix|aligned)\}\s*\\right\s*\.",
    "BAR_OPEN": r"\\(?:left|[bB]igg?l)\s*(?:\\?\||\\[vV]ert)",
    "BAR_CLOSE": r"\\(?:right|[bB]igg?r)\s*(?:\\?\||\\[vV]ert)",
    "break": r"\\\\\s*&?\s*(?:\\q?quad\s*|\\left\.\s*)+(?=[-+]|\\cdot|\\times|\\text\{(?:or|and) )"
    r"|(?<=\()\s*\\\\\s*&?\s*(?:\\q?quad)?",
    "ROW": r"\\\\(?:\[[-0-9. ]+(?:pt|em|ex|mm)\])?",
    "space": r"\\[,;:>\s]|~(?!\()|\\(?:thinspace|enspace)\b",
    "layout": rf"\s+|\$|\\[!()\[\]]|\\(?:left|right)\s*\.|(?:{_SIZES}|\\(?:display|text)style|\\(?:no)?limits"
    rf"|\\nonumber|\\notag){_END}|\\(?:label|tag)\{{[^{{}}]*\}}|\\(?:begin|end)\{{{_WRAPPERS}\}}|\{{\}}",
    "EQUALS": r"\\(?:stackrel|overset)\{(?:\\\w+\{def\}|def|\\triangle|\\Delta)\}\{=\}",
    "INDICATOR": r"\\(?:math(?:bbm?|ds|bf)|textbf|bm|boldsymbol)\s*(?:\{\s*[1I]\s*\}|[1I])",
    "mean": r"\\mathbb\s*(?:\{\s*E\s*\}|E)",
    "font": rf"(?P<command>{_FONTS})\s*\{{(?P<inside>(?:[^{{}}]|\{{[^{{}}]*\}})*)\}}"
    rf"|\{{\\(?:rm|it|sf|tt|bf)\b(?P<old>[^{{}}]*)\}}",
    "PRIMES": r"'+|\^\s*(?:\\prime\b|\{\s*(?:(?:\\prime|')\s*)+(?P<raised>[0-9]*)\s*\})",
    "PART": r"[_^]\s*\{\s*[-+]\s*\}|_[-+]|\^\+(?![0-9])|\^-(?=\s*(?:$|[-+)\]},]))",
    "NUMBER": rf"[0-9]\.[0-9]{{12,}}(?=\.\.\.|\\l?dots)|{DECIMAL}",
    "gloss": r"is (?:the|a) (?:standard )?(?:(?:logistic sigmoid|logistic|sigmoid)(?: function)?"
    r"|(?P<normal>normal|Gaussian) (?:CDF|cdf|cumulative distribution function))",
    "word": r"o[./]w\b|lambda_(?!\w)|[Α-Ωα-ω](?:_?[0-9]+|_[^\W_]+)?|\\[A-Za-z]+"
    r"|[A-Za-z][A-Za-z0-9]*(?:(?:\\?_|\.(?=[A-Za-z]))[A-Za-z0-9]+)*(?:_(?=\s*\())?",
    "METHOD": r"(?<=\))\.[A-Za-z]\w*",
    "sign": r"\\[{}|&]|\*\*|[<>=!:]=|->|&&|\.[*/^]|.",
}
_TOKEN = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _RULES.items()), re.DOTALL)
_STRING = re.compile(r"""'[\w-]*'|"[\w-]*\"""")
# 1e and 1e - 3 are more likely broken decimals than products, and so is 1e^{-3}.
_CUT_DECIMAL = re.compile(
    r"[0-9.]+[eE](?![-+][0-9])\s*(?:$|[-+)\],])|1[eE]\s*(?:\^|\*\*)\s*[{(]?\s*-?[0-9]+(?![\w.*/\\])"
)
_INDEX = rf"(?:{_FONTS}\s*\{{\s*\w+\s*\}}|\\[A-Za-z]+|[^\W_]+)"
_SUBSCRIPT = re.compile(rf"\s*_\s*(?:\{{\s*({_INDEX}(?:\s*,\s*\\varphi)?)\s*\}}|({_INDEX}))")


def scan(text: str, scope: names.Scope) -> list[Token]:
    plain, positions = normalised(text)
    scanner = _Scanner(plain, positions, scope, is_latex=bool(re.search(r"\\|[_^]\{", text)))
    scanner.read(0, len(plain))
    return scanner.tokens


class _Scanner:
    def __init__(self, text: str, positions: list[int], scope: names.Scope, is_latex: bool) -> None:
        self.text, self.positions, self.scope, self.is_latex = text, positions, scope, is_latex
        self.tokens: list[Token] = []
        self.spaced = False

    def _add(self, kind: str, text: str, start: int) -> None:
        self.tokens.append(Token(kind, text, self.positions[start], self.spaced, self.is_latex))
        self.spaced = False

    def _recent(self, count: int) -> list[str]:
        return [token.kind for token in self.tokens[-count:]]

    def read(self, at: int, end: int, is_prose: bool = False) -> None:
        while at < end:
            string = _STRING.match(self.text, at, end) if self._recent(1) in (["EQUALS"], ["OPEN"], ["COMMA"]) else None
            if string:
                self._add("STRING", string[0][1:-1], at)
                at = string.end()
            else:
                match = _TOKEN.match(self.text, at, end)
                assert match
                is_prose ^= match[0] == "$" and end < len(self.text)
                at = self._take(match, is_prose)

    def _take(self, match: re.Match[str], is_prose: bool) -> int:
        """Add the tokens of a match, and say where to go on."""
        kind, text, start = str(match.lastgroup), match[0], match.start()
        if kind in ("space", "layout", "break"):
            self.spaced |= kind == "space" or (text.isspace() and not self.is_latex)
        elif kind == "word":
            return self._word(text, start, is_prose)
        elif kind == "font":
            return self._font(match)
        elif kind == "NUMBER":
            return self._number(text, start)
        elif kind == "mean":
            self._add("FUNCTION", "E", start)
        elif kind == "gloss":
            self._add("EQUALS", "=", start)
            self._add("NAME", "normal_cdf" if match["normal"] else "sigmoid", start)
        elif kind == "PRIMES":
            self._add(kind, "'" * (text.count("'") + text.count("prime")), start)
            if match["raised"]:
                self._add("POWER", "^", start)
                self._add("NUMBER", match["raised"], start)
        elif kind == "sign":
            self._add(*_FIXED.get(text.replace("~", "not"), ("UNKNOWN", text)), start)
        else:
            self._add(kind, text, start)
        return match.end()

    def _wants_one_character(self) -> bool:
        """As TeX reads `\\frac12` and `\\sqrt2`."""
        last = self.tokens[-1] if self.tokens else None
        is_second = self._recent(2) in (["FRACTION", "NUMBER"], ["FRACTION", "NAME"])
        return is_second or (last is not None and (last.kind == "FRACTION" or last.text == r"\sqrt"))

    def _number(self, text: str, start: int) -> int:
        text = text[0] if self._wants_one_character() and text.isdigit() else text
        end = start + len(text)
        if not text.isdigit() and re.match(r"[fFjL](?![A-Za-z])", self.text[end : end + 2]):
            raise error_at(self.positions[end], f"drop the suffix of {text}{self.text[end]}, or write * before it")
        if _CUT_DECIMAL.match(self.text, start) and (not self.is_latex or text == "1"):
            raise error_at(self.positions[end], f"for a power of ten write {text}e-3, and for Euler's number {text}*e")
        self._add("NUMBER", text, start)
        # A root that has no formula is printed to all of float64's digits, and then dots.
        dots = re.match(r"\.\.\.|\\l?dots", self.text[end:]) if len(text) > 13 else None
        return end + (dots.end() if dots else 0)

    def _is_known(self, word: str) -> bool:
        is_constant = word in names.CONSTANTS or latin_name(word).lower() in GREEK
        return is_constant or names.is_function(word) or names.in_scope(word, self.scope) is not None

    def _word(self, word: str, start: int, is_prose: bool) -> int:
        if word in _FIXED or word == "where":
            is_call = word == "where" and re.match(r"\s*(\\left)?\(", self.text[start + 5 :]) and not is_prose
            self._add(*_FIXED.get(word, ("NAME" if is_call else "WHERE", word)), start)
            return start + len(word)
        if word[0] == "\\" and not self._is_known(word[1:]):
            self._add("UNKNOWN", word, start)
            return start + len(word)
        if is_prose and len(word) > 1 and not self._is_known(word):
            self._add("UNKNOWN", word, start)
            return start + len(word)
        if self.is_latex and word[0] != "\\" and "." not in word and "\\_" not in word and not self._is_known(word):
            word = self._letter(word)
        return self._name(word, start, start + len(word))

    def _letter(self, word: str) -> str:
        """In LaTeX `ax` is a product. A longer word is a name whose author left out `\\text`."""
        stem = re.split("[_0-9]", word)[0]
        if len(stem) == 1:
            return stem if self._recent(1) == ["FRACTION"] else word.partition("_")[0]
        is_product = len(stem) == 2 or (len(stem) == 3 and "x" in stem)
        return word[0] if (is_product and not self._is_known(stem)) or self._wants_one_character() else word

    def _name(self, word: str, start: int, end: int, kind: str = "NAME") -> int:
        """Add a name, with its subscript where that is part of it."""
        name = parameter_name(word.replace("\\_", "_")) if word[-1] != "_" or word == "lambda_" else word
        if match := _SUBSCRIPT.match(self.text, end):
            index = match[1] or match[2]
            if match[2] and len(index) > 1 and re.fullmatch(r"[0-9]+[A-Za-z]\w*|[A-Za-z]{2}", index):  # q_1q_2, a_px
                index = re.match("[0-9]+|.", index)[0]  # type: ignore[index]
            stop = match.end() - (len(match[2]) - len(index) if match[2] else 0)
            parts = re.sub(rf"{_FONTS}|[{{}}\s]", "", index).split(",")
            joined = "_".join([name, *map(latin_name, parts)])
            is_value = not names.is_callable(name, self.scope) or names.squeezed(name) in names.DUAL
            if is_value or self._is_known(joined):
                name, end = joined, stop
        # We print a parameter that would look like one of our own symbols with the subscript φ.
        if (marked := re.fullmatch(r"(.+)_(?:φ|phi)", name)) and (not word.endswith("_phi")):
            name, kind = "self." + marked[1], "NAME"
        self._add(kind, re.sub("(?<=_)[Α-Ωα-ω]", lambda letter: latin_name(letter[0]), name), start)
        self.spaced = bool(marked) and self.is_latex  # Before a bracket it is a factor.
        return end

    def _font(self, match: re.Match[str]) -> int:
        group = "inside" if match["command"] else "old"
        word = re.sub(r"\\[,; ]|~", " ", match[group]).strip().replace("\\_", "_")
        if re.fullmatch(r"[A-Za-z][\w -]*", word) and names.is_function(word) and word not in ("where", *_FIXED):
            word = re.sub("[ -]", "_", word)
        if re.fullmatch(r"[A-Za-z]\w*|[Α-Ωα-ω]", word) and word not in ("where", *_FIXED):
            digits = re.match("[0-9]*", self.text[match.end() :])[0]  # type: ignore[index]
            digits = digits if names.is_function(word + digits) else ""  # \text{ReLU}6
            kind = "FUNCTION" if "operatorname" in (match["command"] or "") else "NAME"
            return self._name(word + digits, match.start(), match.end() + len(digits), kind)
        self.read(*match.span(group), is_prose=not re.search("bf|bm|bold", match["command"] or ""))
        return match.end()
