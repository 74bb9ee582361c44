"""The cases of cases.yaml: that each has its test, and the tests that belong nowhere else."""

import ast
import gzip
from pathlib import Path

import pytest
import yaml

from support import ROOT
from support.files import Folder
from support.forms import Lake


def test_every_case_has_its_test():
    cases = yaml.safe_load(Path(__file__).with_name("cases.yaml").read_text())
    assert cases
    for case in cases:
        assert set(case) == {"given", "then", "test"} and all(case.values()), case
        file, name = case["test"].split("::")
        module = ast.parse((ROOT / "tests" / file).read_text())
        functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
        assert name in functions, case
        assert "pytest.mark.full" not in map(ast.unparse, functions[name].decorator_list), case


@pytest.mark.parametrize("form", ["delta", "iceberg-2", "hudi", "parquet", "json"])
def test_awkward_names_are_four_columns_in_every_target(pipe, form):
    record = {"a b": 1, "a_b": 2, "a.b": 3, "": 4}
    lake = Lake(pipe, "delta" if form in ("parquet", "json") else form)
    if form in ("parquet", "json"):
        pipe.configure(target={"format": form})
    lake.load(record)
    folder = Folder(pipe)
    (row,) = folder.rows_in(*folder.visible()) if form in ("parquet", "json") else lake.rows()
    assert list(row.values()) == [1, 2, 3, 4] and row["a_b"] == 2


def test_compression_goes_by_the_bytes_and_not_the_name(pipe):
    pipe.put("a.json", gzip.compress(b'{"id":0}\n'))
    pipe.put("b.gz", '{"id":1}\n')
    pipe.run()
    assert pipe.ids() == [0, 1]


def test_leading_zeros_beside_a_decimal_comma(pipe):
    assert pipe.load("id;price\n007;1,50\n", name="a.csv") == [{"id": "007", "price": 1.5}]


def test_records_inside_a_document(pipe):
    assert pipe.load('{"Records":[{"n":1},{"n":2}]}', records="Records") == [{"n": 1}, {"n": 2}]
