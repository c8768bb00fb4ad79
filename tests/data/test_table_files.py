"""Parquet files and workbooks, beside the same table as text."""

import numpy as np
import pandas as pd
import pytest

from hdm_data import DataError, TableOptions, read

TABLE = pd.DataFrame({"id": ["a", None, "b", "c"], "size": [1.5, None, 2.5, 4], "label": ["x", None, "y", "x"]})


@pytest.mark.parametrize("kind", ["csv", "parquet", "excel"])
def test_a_row_of_gaps_is_left_out_of_training_and_gets_a_prediction(tmp_path, kind):
    pytest.importorskip({"csv": "csv", "parquet": "pyarrow", "excel": "openpyxl"}[kind])
    path = tmp_path / f"table.{kind.replace('excel', 'xlsx')}"
    getattr(TABLE, f"to_{kind}")(path, index=False)
    data = read(path, target="label")
    assert data.samples["size"].tolist() == [1.5, 2.5, 4] and data.labels.tolist() == ["x", "y", "x"]
    assert f"rows without any value, left out (1): {'row 1' if kind == 'parquet' else 'line 3'}" in data.notes

    options = TableOptions(identifier=True)
    assert read(path, target="label", features=data.columns, table_options=options).identifiers.values.tolist() == [
        *"abc"
    ]
    getattr(TABLE[["id", "size"]], f"to_{kind}")(path, index=False)
    np.testing.assert_array_equal(read(path, target="label", features=data.columns).samples["size"], TABLE["size"])


def test_a_refusal_says_that_a_workbook_has_other_sheets(tmp_path):
    pytest.importorskip("openpyxl")
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"by": ["Ana", "Bo"], "version": [1, 2]}).to_excel(book, sheet_name="Notes", index=False)
        TABLE.to_excel(book, sheet_name="Data", index=False)
    with pytest.raises(DataError, match=r"no column 'label'.*'Notes' is read, and not 'Data'; --sheet"):
        read(path, target="label")
    assert len(read(path, target="label", table_options=TableOptions(sheet="data")).labels) == 3
