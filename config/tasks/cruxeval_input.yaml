title: CRUXEval-I, an input that gives a Python function's output
paper: Gu et al. 2024
license: MIT
version: 1

prompt: |
  Find arguments for which this Python function returns the output below. Any such arguments are right.

  ```python
  {{ code }}
  ```

  Output: {{ output }}

  End with a line that starts with "Answer:" and holds only the call, as in: Answer: f([1, 2], 'a')
target: "{{ output }}"
scorer: {name: python_value, code: "{{ code }}"}
shots: {count: 0, answer: "Answer: f({{ input }})"}

url: https://raw.githubusercontent.com/facebookresearch/cruxeval/190faf16d175b5847b0af05d937872b1fb395942/data
sha256:
  cruxeval.jsonl: 8368b81047dc5014e4caf5a2f97604eff7644e0ecd7415e3ceeb184bbc2e0c96
files: cruxeval.jsonl*
