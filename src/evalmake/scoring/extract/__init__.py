"""Finding the answer in a reply. The rules look at the reply and the question, and never pick by the target.

The scorers `number`, `math` and `choice` take these steps, in this order:

1. structure.py: Unicode signs become ASCII, and answer tags or a JSON field narrow the reply to what they hold.
2. statements.py: a question that the model goes on to ask itself is cut off. Then the statements of an answer are
   found, last first: "The answer is", "Answer:", `\\boxed{}`, "####".
3. number.py, expression.py or choice.py: the last statement that holds an answer of the right kind is read.
4. unasserted.py: a correction or a hedge after that statement overrules it.
5. number.py, expression.py or choice.py again: without a statement, the answer is inferred from the conclusion.
   Plans, counterfactuals and refusals (unasserted.py) give none.

What the steps use:

- sentences.py: where a sentence ends, and how many characters are read.
- languages.py: the words and option letters of other languages.
- numerals.py: the value of a number, however it is written.
- units.py: the unit beside a number, and whether two units agree.
- latex.py and algebra.py: plain-text mathematics as LaTeX, and whether two expressions are equal.
- mentions.py and multiple.py: where text names a choice, or a set of choices.

The scorers `exact`, `contains`, `f1` and `regex` take step 1, and then normalise the text with text.py.
The scorer `classify` finds its label with label.py, and `json` its value with json_value.py.
The scorer `code` finds its program with blocks.py and program.py.
"""
