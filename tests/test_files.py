import pytest

from luxfix.errors import InputError
from luxfix.files import check_outputs, read_text, write_text, writing

WESTERN = [
    "name,x\nKüche,1\n",
    "name,x\nKüche,12\n",
    "é",
    "éa",
    "# 20 °C, 5 µW\n",
    "id;note\n1;café – 5 €\n",  # noqa: RUF001
    "Büro Süd;Größe\n",
    "x,y\n1,2\n",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", WESTERN)
def test_short_western_text_is_read_exactly(tmp_path, text, encoding):
    (tmp_path / "a").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "a") == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("text", ["灯1,灯2\n1,2\n", "Лампа,x\n", "💡", "a\n−0.5", ""])
def test_any_unicode_is_read_exactly(tmp_path, text, encoding):
    (tmp_path / "a").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "a") == text


@pytest.mark.parametrize(
    ("word", "encoding"), [("Šťastný", "cp1250"), ("Лампа", "cp1251"), ("、照明", "cp932")]
)
@pytest.mark.parametrize("pad", ["", " "])
def test_other_code_pages_keep_their_numbers(tmp_path, word, encoding, pad):
    (tmp_path / "a").write_bytes(f"{word}{pad}\nx,y\n1.5,2\n".encode(encoding))
    assert read_text(tmp_path / "a").endswith("\nx,y\n1.5,2\n")


def test_a_failed_write_keeps_the_old_file(tmp_path):
    write_text(tmp_path / "a", "old")
    with pytest.raises(RuntimeError), writing(tmp_path / "a") as file:
        file.write(b"new")
        raise RuntimeError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_input_is_not_an_output_under_another_name(tmp_path):
    write_text(tmp_path / "a", "old")
    (tmp_path / "b").symlink_to(tmp_path / "a")
    with pytest.raises(InputError, match="also an input"):
        check_outputs([tmp_path / "b"], [tmp_path / "a"])
