"""Results for people to read: tables, figures, and self-contained HTML pages.

`table`, `chart` and `page` are the parts of any report. `score_tables`, `error_charts`,
`signal_chart` and `accuracy` build the report of an evaluation or a comparison from them.
Nothing is imported here, so that printing a table does not load Matplotlib.
"""
