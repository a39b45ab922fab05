"""Drawing an episode's text as an image, for `render_mode="rgb_array"`."""

import textwrap

import numpy as np
from numpy.typing import NDArray

_WIDTH, _HEIGHT = 640, 240  # fixed, since a video needs frames of one size
_MARGIN, _FONT_SIZE, _COLUMNS = 8, 14, 72
_LABEL = " " * len("hypothesis: ")


def draw_frame(text: str) -> NDArray[np.uint8]:
    """Return a (240, 640, 3) image. Lines are wrapped, and what does not fit is cut off."""
    from matplotlib import get_data_path  # only rendering pays for these imports
    from PIL import Image, ImageDraw, ImageFont

    lines = [textwrap.fill(line, _COLUMNS, subsequent_indent=_LABEL) for line in text.splitlines()]
    image = Image.new("RGB", (_WIDTH, _HEIGHT), "white")
    font = ImageFont.truetype(f"{get_data_path()}/fonts/ttf/DejaVuSansMono.ttf", _FONT_SIZE)
    ImageDraw.Draw(image).text((_MARGIN, _MARGIN), "\n".join(lines), "black", font)
    return np.array(image)
