"""Read the rows of a table from a file or a pipe.

A `source` gives bytes, and each format makes a `Table` of them. `layout` and `shape` find the table
among the lines around it. `columns`, `levels` and `fields` turn its cells into numbers, and
`reader` turns those into rows for a regression.
"""
