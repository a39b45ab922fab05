"""What people call the splits of a corpus.

Besides `train`, `dev` and `test` there is `eval`, for held-out text that could be dev or test.
"""

import re

SPLIT_WORD = (
    r"(news|newsdiscuss|general|wmt|flores)?"
    r"((?P<train>train(ing)?|trn)|(?P<test>(dev)?te?st(ing|s)?)"
    r"|(?P<dev>dev(el|elopment)?|val(id|idate|idation)?|tune|tuning)"
    r"|(?P<eval>eval(uation)?|h[eo]ld[_-]?out|blind|unseen))"
    r"(_?(set|data|dataset|split|corpus|file)s?)?"
)


def stated_splits(name: str) -> set[str]:
    """Return the splits that the words of a name in lower case state."""
    matches = re.finditer(rf"(?<![a-z]){SPLIT_WORD}(?![a-z])", name)
    found = {split for match in matches for split, word in match.groupdict().items() if word}
    return found if found.isdisjoint(("dev", "test")) else found - {"eval"}
