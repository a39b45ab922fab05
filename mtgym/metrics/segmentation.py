"""How metrics cut the target language into words."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import regex
from sacrebleu.metrics import BLEU

from mtgym.errors import MtgymError, unknown_name, warn

DEFAULT_TOKENIZER = "13a"
AT_SPACES = ("13a", "intl", "none")
"""The tokenizers that leave a run of letters whole."""

# By language, under each code that corpora use, and by script. For the first three these are
# sacreBLEU's choices. Any other spelling is recognised by its text.
_CODES = {
    "zh": "zh zho chi cmn yue lzh wuu hans hant",
    "ja-mecab": "ja jpn jp jpan",
    "ko-mecab": "ko kor",
    "char": "th tha thai lo lao laoo km khm khmr my mya bur mymr shn mnw bo bod tib tibt dz dzo",
}
_TOKENIZER_OF = {code: name for name, codes in _CODES.items() for code in codes.split()}
_EXTRA_OF = {"ja-mecab": "ja", "ko-mecab": "ko"}
_ASIAN = ("zh", "ja-mecab")

_KANA = r"\p{Hiragana}\p{Katakana}ー"
# Unicode's line-breaking class SA holds Thai, Lao, Khmer, Myanmar and the Tai scripts.
_UNSPACED = rf"\p{{Han}}{_KANA}\p{{Line_Break=SA}}\p{{Tibetan}}\p{{Yi}}\p{{Javanese}}\p{{Balinese}}"
UNSPACED_LETTER = regex.compile(f"[{_UNSPACED}]")
_OTHER_WORD = regex.compile(rf"[^\P{{L}}{_UNSPACED}]+")
_GAP = regex.compile(f"(?<=[{_UNSPACED}]) (?=[{_UNSPACED}])")
_SAMPLE = 64
_LETTERS_IN_A_WORD = 5  # text that was segmented beforehand has fewer


@dataclass(frozen=True)
class Segmentation:
    """How metrics split the target language into words, unless their own options say otherwise."""

    tokenize: str = DEFAULT_TOKENIZER
    """The sacreBLEU tokenizer for BLEU and for whatever else counts words as BLEU does."""
    asian: bool = False
    """Whether TER splits Chinese and Japanese characters."""
    follows_text: bool = field(default=False, compare=False)
    """Whether neither the user nor the language chose it, so that `fitted` may choose again."""

    @classmethod
    def of(cls, language: str | None, tokenize: str | None = None) -> "Segmentation":
        """Return the usual segmentation for a target language.

        Chinese gets `zh`, Japanese `ja-mecab`, Korean `ko-mecab`, and Thai, Lao, Khmer, Burmese and
        Tibetan `char`. All others get `13a`, unless their text turns out to have no spaces. If a
        tokenizer's package is not installed, `char` is used with a warning.

        Args:
            language: A code such as `zh` or `zho_Hant`, or None if it is unknown.
            tokenize: A sacreBLEU tokenizer to use in place of the language's.
        """
        primary, *subtags = regex.split("[-_]", (language or "").lower())
        scripts = [tag for tag in subtags if len(tag) == 4]
        known = (_TOKENIZER_OF[code] for code in (primary, *scripts) if code in _TOKENIZER_OF)
        usual = None if "latn" in scripts else next(known, None)
        wanted = tokenize or usual or DEFAULT_TOKENIZER
        asian = wanted in _ASIAN or (usual in _ASIAN and wanted not in AT_SPACES)
        return cls(available_tokenizer(wanted), asian, follows_text=not (tokenize or usual))

    def fitted(self, references: Sequence[Sequence[str]]) -> "Segmentation":
        """Return the segmentation for a corpus: by its script, if nothing else has chosen one."""
        if self.follows_text and (script := unspaced_script(references)):
            return Segmentation.of(script)
        return replace(self, follows_text=False)


def unspaced_script(references: Sequence[Sequence[str]]) -> str | None:
    """`hans`, `jpan` or, for any other such script, `thai`, if the text has no spaces to cut at."""
    sample = references[:: len(references) // _SAMPLE + 1]
    text = "\n".join(each[0] or "" for each in sample if len(each))
    if text.isascii() or not (letters := "".join(UNSPACED_LETTER.findall(text))):
        return None
    is_quoted = len(letters) <= len(_OTHER_WORD.findall(text))
    if is_quoted or len(letters) <= _LETTERS_IN_A_WORD * len(_GAP.findall(text)):
        return None
    if 10 * len(regex.findall(f"[{_KANA}]", letters)) > len(letters):
        return "jpan"
    return "hans" if 2 * len(regex.findall(r"\p{Han}", letters)) > len(letters) else "thai"


def available_tokenizer(name: str) -> str:
    """`name`, or `char` with a warning if it needs a package that is not installed."""
    if name not in BLEU.TOKENIZERS:
        raise unknown_name("BLEU tokenizer", name, BLEU.TOKENIZERS)
    try:
        require_installed(name)
    except MtgymError as error:
        warn(f"{error} Until then, text is scored by characters (tok:char).")
        return "char"
    return name


def require_installed(name: str | None) -> None:
    if name in _EXTRA_OF:
        try:
            BLEU(tokenize=name)
        except (ImportError, RuntimeError) as error:
            install = f"pip install 'sacrebleu[{_EXTRA_OF[name]}]'"
            raise MtgymError(f"The tokenizer {name} needs a package: {install}.") from error
