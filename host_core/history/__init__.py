"""The store. Only this package knows SQL.

Its functions take a connection first and are synchronous. `Store.run` calls them in a transaction.
"""
