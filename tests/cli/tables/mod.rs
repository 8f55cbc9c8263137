//! Rows from CSV files, workbooks and Parquet, as input and as seed data.
