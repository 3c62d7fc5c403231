"""How a file or a data frame becomes checked values.

`sources` opens each one as a `Table`, and `parse` reads that table's cells. DuckDB does the work on
each row, so most modules here build SQL.
"""
