"""The readers, which turn a user's file or DataFrame into checked rows. Start from `read_table` in files.py.

1. files.py unpacks the file, within the limits of limits.py, and hands it to the reader of its format: text.py,
   json_lines.py, frames.py, workbooks.py or wide_layouts.py.
2. The reader asks a `WantedColumns` (wanted.py) which column has which role, such as user, item or label, and returns
   those columns as a `Table` of unchecked cells (table.py). guesses.py checks the columns of a file without a header.
3. values.py and times.py turn the cells into ids, labels and times, and refuse a bad cell with its line.
4. rows.py gives the ids of all files shared indices, and merges repeated pairs.

sources/own.py takes a dataset through these steps. scores.py and id_tables.py use them for other kinds of file.
"""
