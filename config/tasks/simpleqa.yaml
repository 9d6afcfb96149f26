title: SimpleQA, short questions of fact
paper: Wei et al. 2024
license: MIT
version: 1

prompt: "{{ problem }}"
target: "{{ answer }}"
scorer:
  name: judge
  mode: verdict
  verdicts: [correct, incorrect, not attempted]
  rubric: |
    Compare the response with the reference, which is the true answer to the question.
    - correct: it gives the facts of the reference, and contradicts none. It may express doubt. It may leave out what the
      question already says. Case, punctuation, word order and small misspellings of a name do not matter. A number must
      agree up to the last significant figure of the reference.
    - incorrect: it states or guesses something that contradicts the reference, however doubtfully.
    - not attempted: it neither gives the facts of the reference nor contradicts them, as when it declines or stays vague.
subset: "{{ topic }}"

url: https://openaipublic.blob.core.windows.net/simple-evals
sha256:
  simple_qa_test_set.csv: feee3f7e7db3617e94e8fcf1977b756ec420ef8568f4e0fcbbe0e92e9d5fc032
files: simple_qa_test_set.csv
row: simpleqa.py:with_topic
