"""Runs each line of standard input on a DuckDB file, and answers with a line of JSON."""

import json
import sys

import duckdb


def serve(path: str) -> None:
    """Answers statements until the input ends."""
    database = duckdb.connect(path)
    database.execute("SET enable_progress_bar = false")
    for statement in sys.stdin:
        print(json.dumps(database.execute(statement).fetchall(), default=float), flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
