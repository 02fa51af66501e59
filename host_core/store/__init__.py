"""The agent's SQLite store. Only this package and `search` contain SQL.

`database` opens the file and commits work. Each other module covers a few related tables, with
synchronous functions whose first argument is the connection. Run them through `Store`.
"""
