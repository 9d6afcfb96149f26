title: CRUXEval-O, the output of a Python function
paper: Gu et al. 2024
license: MIT
version: 1

prompt: |
  What does the call below return?

  ```python
  {{ code }}

  f({{ input }})
  ```

  End with a line that starts with "Answer:" and holds only the value as a Python literal, with quotes around a string.
target: "{{ output }}"
scorer: python_value
shots: {count: 0, answer: "Answer: {{ output }}"}

url: https://raw.githubusercontent.com/facebookresearch/cruxeval/190faf16d175b5847b0af05d937872b1fb395942/data
sha256:
  cruxeval.jsonl: 8368b81047dc5014e4caf5a2f97604eff7644e0ecd7415e3ceeb184bbc2e0c96
files: cruxeval.jsonl*
