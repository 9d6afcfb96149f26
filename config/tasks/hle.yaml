title: Humanity's Last Exam, questions by experts, some with an image
paper: Phan et al. 2025
license: MIT; gated, and its makers ask that no item be published
version: 1

private: true
prompt: |
  Answer this question. You may reason first. End with a line that starts with "Answer:" and holds your final answer.

  {{ question | trim }}
images: image
target: "{{ answer }}"
scorer:
  name: judge
  mode: correct
  rubric: >-
    Find the final answer of the response, and decide whether it is the same as the reference. Do not solve the question
    yourself. Notation and wording do not matter, and a number may differ by rounding. A response that gives no final
    answer, or several, is incorrect.
subset: "{{ category }}"

hub: cais/hle
revision: 5a81a4c7271a2a2a312b9a690f0c2fde837e4c29
row: hle.py:question
