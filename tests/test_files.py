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
    ("header", "encoding"),
    [
        ("L1 (µW);L2 (µW)", "cp1252"),
        ("Größe;Tür", "cp1252"),
        ("Šťastný", "cp1250"),
        ("Światło 1;Światło 2", "cp1250"),
        ("Лампа", "cp1251"),
        ("Кухня;Коридор", "cp1251"),
        ("、照明", "cp932"),
        ("ランプ1;ランプ2", "cp932"),
        ("厨房;走廊", "gb18030"),
    ],
)
@pytest.mark.parametrize("rows", [1, 3000])
def test_a_header_in_a_windows_code_page_is_read_exactly(tmp_path, header, encoding, rows):
    text = f"x;y;{header}\r\n" + "1,5;2;3;4\r\n" * rows + "\x1a"
    (tmp_path / "a").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "a") == text


def test_a_long_file_whose_first_accent_comes_late_is_utf_8(tmp_path):
    text = "id,L1\n" + "a,1\n" * 300_000 + "Tür,2\n"
    (tmp_path / "a").write_bytes(text.encode())
    assert read_text(tmp_path / "a").splitlines()[-1] == "Tür,2"


def test_a_byte_order_mark_counts_only_at_the_start(tmp_path):
    (tmp_path / "a").write_bytes(b"x,y\n\xff\xfe\n1,2\n")
    assert read_text(tmp_path / "a").splitlines()[::2] == ["x,y", "1,2"]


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
