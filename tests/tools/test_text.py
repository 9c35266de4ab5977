import pytest

from tidl_ep import Error
from tidl_ep._files import read_text

TEXT = "photos/größe 板.png 3\nb.png\n"


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_unicode_with_and_without_its_mark(tmp_path, encoding, mark):
    (tmp_path / "a").write_bytes((mark + TEXT.replace("\n", "\r\n")).encode(encoding))
    assert read_text(tmp_path / "a") == TEXT


@pytest.mark.parametrize(("comment", "encoding"), [("größer", "cp1252"), ("список", "cp1251"), ("一覧", "shift_jis")])
def test_a_comment_in_a_legacy_code_page_spoils_no_other_line(tmp_path, comment, encoding):
    (tmp_path / "a").write_bytes(f"# {comment}\n".encode(encoding) + TEXT.encode())
    assert read_text(tmp_path / "a").partition("\n")[2] == TEXT


@pytest.mark.parametrize("content", [b"\0\0\0\x18ftypheic\0\0\0\0mif1", b"\xff\xd8\xff\xe0\0\x10JFIF", b"\xff\xfe\0"])
def test_other_files_are_refused_without_a_codecs_words(tmp_path, content):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(Error, match="is not a text file") as raised:
        read_text(tmp_path / "a")
    assert "codec" not in str(raised.value)
