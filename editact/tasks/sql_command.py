"""The `./sql` command that database tasks get, since the default image has no `sqlite3`."""

SQL_COMMAND = '''#!/usr/bin/env python3
"""Usage: ./sql "SELECT ..." """
import os, sqlite3, sys

SHORTCUTS = {
    ".tables": "SELECT name FROM sqlite_master WHERE type = 'table'",
    ".schema": "SELECT sql FROM sqlite_master",
}
text = " ".join(sys.argv[1:]) or ("" if sys.stdin.isatty() else sys.stdin.read())
if not text.strip():
    sys.exit(__doc__)
path = os.path.join(os.path.dirname(os.path.abspath(__file__)), "data.db")
database, statement = sqlite3.connect(path, isolation_level=None), ""
try:
    for piece in SHORTCUTS.get(text.strip(), text).split(";"):
        statement += piece + ";"
        if sqlite3.complete_statement(statement):
            for row in database.execute(statement):
                print("|".join("" if cell is None else str(cell) for cell in row))
            statement = ""
    database.execute(statement[:-1])
except sqlite3.Error as error:
    sys.exit(f"Error: {error}")
'''
