"""Downloading the files of a registered task into the user's cache."""

import os
from collections.abc import Mapping
from pathlib import Path

from mtgym.errors import MtgymError


def download(task: str, url: str, sha256: Mapping[str, str]) -> Path:
    """The task's cached folder. Files that are missing or fail their checksum are fetched.

    Args:
        url: Where the files are, up to their names.
        sha256: Each file's name and checksum.
    """
    import pooch  # slow to import, and only these tasks need it

    folder = Path(os.environ.get("MTGYM_CACHE") or pooch.os_cache("mtgym")) / task
    for name, checksum in sha256.items():
        try:
            pooch.retrieve(url + name, f"sha256:{checksum}", fname=name, path=folder)
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if isinstance(error, ValueError) else error
            raise MtgymError(
                f"Cannot download {url + name}: {cause}. Copy the file into {folder}, "
                "or give --task a folder that holds the corpus."
            ) from error
    return folder
