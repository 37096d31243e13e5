"""Small files that stand for huge ones are refused before they are unpacked."""

import zipfile

import openpyxl
import pyarrow.parquet
import pytest

import keras_unidrop as ud
from keras_unidrop.data.readers import lines
from keras_unidrop.errors import InputError


@pytest.fixture(autouse=True)
def small_floor(monkeypatch):
    monkeypatch.setattr(lines, "PACKING_FLOOR_BYTES", 1 << 20)


def test_a_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", "a,b\n" * (1 << 19))
    with pytest.raises(InputError, match="100 times its size"):
        ud.data.read_pairs(tmp_path / "a.zip")


@pytest.mark.parametrize("cells", [["A1048576"], [f"XFD{row}" for row in range(1, 99)]])
def test_a_workbook_with_far_cells(tmp_path, cells):
    book = openpyxl.Workbook()
    for cell in cells:
        book.active[cell] = "x"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="100 times its size"):
        ud.data.read_labelled(tmp_path / "a.xlsx")


def test_parquet_that_stores_a_value_once(tmp_path):
    table = pyarrow.table({"text": ["word " * 1000] * 1000, "label": [1] * 1000})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    with pytest.raises(InputError, match="100 times its size"):
        ud.data.read_labelled(tmp_path / "a.parquet")


def test_xml_entities_neither_multiply_nor_open_files(tmp_path):
    (tmp_path / "other").write_text("words of another file")
    nested = "".join(f'<!ENTITY e{i} "{f"&e{i + 1};" * 10}">' for i in range(10))
    for entities in (nested + '<!ENTITY e10 "ha">', f'<!ENTITY e0 SYSTEM "{tmp_path}/other">'):
        path = tmp_path / "a.xml"
        path.write_text(f"<!DOCTYPE mteval [{entities}]><mteval><seg>a &e0;</seg></mteval>")
        with pytest.raises(InputError, match=r"a\.xml cannot be read.*[Ee]ntity"):
            ud.data.read_parallel(path, path)


def test_a_cell_over_the_limit_of_a_line(tmp_path):
    (tmp_path / "a.json").write_text(f'[{{"text": "{"a" * (2 << 20)}", "label": 1}}]')
    with pytest.raises(InputError, match="item 1: a cell is over the limit of 1 MiB"):
        ud.data.read_labelled(tmp_path / "a.json")
