"""Reads lcov's tracefiles."""

from collections import defaultdict


def read_tracefile(path):
    """For each file, the fields of each kind of record."""
    files = {}
    for record in path.read_text().splitlines():
        kind, _, fields = record.partition(":")
        if kind == "SF":
            records = files[fields] = defaultdict(list)
        elif kind not in ("TN", "end_of_record"):
            records[kind].append(fields.split(","))
    return files


def line_counts(path, source):
    return {int(line): int(count) for line, count in read_tracefile(path)[str(source)]["DA"]}
