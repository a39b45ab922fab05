import pytest

from mtgym import MtgymError
from mtgym.plugins import load_object

CODE = 'def word():\n    return "café"'


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_loads_however_its_editor_saved_it(tmp_path, encoding, end):
    path = tmp_path / "my reward.py"
    path.write_text(CODE, encoding, newline=end)
    assert load_object(f"{path}:word")() == "café"


def test_a_file_in_utf_16_is_named(tmp_path):
    path = tmp_path / "reward.py"
    path.write_text(CODE, "utf-16")
    with pytest.raises(MtgymError, match=r"reward\.py .*UTF-16.*Save the file as UTF-8"):
        load_object(f"{path}:word")
