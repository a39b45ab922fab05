"""The one test that needs the hub, or its cache."""

import huggingface_hub
import pytest

from huggingface_models import Library
from mtgym.search import Translator

NAME = "google-t5/t5-small"
SOURCES = ["A man is riding a bicycle.", "Two dogs play in the snow!", "The house is small."]


def test_t5_small_translates_as_generate_does():
    try:
        for file in ("config.json", "model.safetensors"):
            huggingface_hub.hf_hub_download(NAME, file, etag_timeout=10)
    except OSError as error:
        pytest.skip(f"The hub cannot be reached: {error}")
    library = Library(NAME, "t5")
    library.prefix = "translate English to German: "
    translator = Translator.load(f"hf:{NAME}", pair="en-de")
    translations = translator.translate(SOURCES)
    assert translations == library.generate(SOURCES, max_new_tokens=100)
    assert translations[2] == "Das Haus ist klein."
    # Of 32,128 logits, 28 have no token, 100 are sentinels, and two are padding and unknown.
    assert translator.tokenizer.action_mask().sum() == 32_128 - 28 - 100 - 2
