import ast

from evalmake.data.values import Row


def with_topic(row: Row) -> Row:
    """The column `metadata` holds a dict in Python's notation."""
    return {"problem": row["problem"], "answer": row["answer"], "topic": ast.literal_eval(row["metadata"])["topic"]}
