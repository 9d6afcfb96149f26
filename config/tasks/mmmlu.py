from evalmake.data.values import Row, text


def question(row: Row) -> Row:
    """The hub reads the makers' CSV files with pandas, which turns the choice "None" into a missing value."""
    choices = [text(row[letter]).strip() or "None" for letter in "ABCD"]
    return row | {"choices": choices, "original": f"{row['Subject']}/{row['Unnamed: 0']}"}
