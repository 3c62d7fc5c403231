"""From files and data frames to checked columns, by way of DuckDB."""
