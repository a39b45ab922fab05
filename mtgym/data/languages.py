"""Language codes and pairs, such as `de-en` and `en-pt-BR`."""

import re
from locale import locale_alias

from mtgym.data.corpus import Languages
from mtgym.errors import MtgymError

# A language, its script, its region and its variants, as in BCP 47.
_TAG = "[a-z]{2,3}(_[A-Za-z]{4})?(_([A-Z]{2}|[0-9]{3}))?(_([a-z]{5,8}|[0-9]{4}))*"


def language_code(name: str) -> str:
    """The one spelling of `pt-BR`, `pt_BR` and `PT-br`. It has no hyphen, so pairs can be split."""
    return name.strip().lower().replace("-", "_")


def parse_pair(pair: str) -> Languages:
    """The codes of the source and the target. `en-pt-BR` gives `en` and `pt_br`."""
    parts = pair.strip().split("-")
    cuts = [("_".join(parts[:i]), "_".join(parts[i:])) for i in range(1, min(len(parts), 6))]
    if len(cuts) > 1:
        cuts = [cut for cut in cuts if all(re.fullmatch(_TAG, tag, re.IGNORECASE) for tag in cut)]
    # A region is written in capitals. Failing that, pt_br is a locale and en_pt is not.
    for is_likely in (re.compile(_TAG).fullmatch, _is_locale):
        cuts = [cut for cut in cuts if all(map(is_likely, cut))] or cuts
    if len(cuts) > 1:
        raise MtgymError(f"The pair {pair!r} could mean {' or '.join(map('-'.join, cuts))}.")
    source, target = map(language_code, cuts[0]) if cuts and all(parts) else ("", "")
    if source == target:
        raise MtgymError(f"A pair names two languages, as in 'de-en' or 'en-pt-BR'. Got {pair!r}.")
    return source, target


def pair_name(pair: str) -> str:
    """The spelling under which a pair is saved and compared."""
    return "-".join(parse_pair(pair))


def _is_locale(tag: str) -> bool:
    return "_" not in tag or tag.lower() in locale_alias
