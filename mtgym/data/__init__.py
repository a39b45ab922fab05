"""Translation tasks, corpus files and tokenizers.

A `Task` has named splits, such as `train`, `dev` and `test`. Each split is a `Corpus` of source
sentences and their references, the human translations. A `Dataset` is one split prepared for an
environment with a `Tokenizer`.
"""

from mtgym.data.corpus import Corpus, Source
from mtgym.data.dataset import Dataset
from mtgym.data.lines import printable, read_lines, read_references
from mtgym.data.tasks import Task, load_task
from mtgym.data.tokenizers.tokenizer import Tokenizer

__all__ = [
    "Corpus",
    "Dataset",
    "Source",
    "Task",
    "Tokenizer",
    "load_task",
    "printable",
    "read_lines",
    "read_references",
]
