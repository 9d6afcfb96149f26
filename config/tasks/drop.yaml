title: DROP, counting, sorting and arithmetic over a passage
paper: Dua et al. 2019
license: CC BY-SA 4.0
version: 1

prompt: |
  Read the passage and answer the question. You may reason first. End with a line that starts with "Answer:" and holds only a number without its unit, a date, or words from the passage. Put a semicolon between the parts of an answer that has several.

  Passage: {{ passage | trim }}
  Question: {{ question | trim }}
target: "{{ answers }}"
scorer: {name: spans, after: "Answer:"}
cluster: "{{ passage }}"
shots: {count: 0, split: train, answer: "Answer: {{ answers[0] }}"}

hub: EleutherAI/drop
revision: 619386fc7ffe6dace3cc6d3483c69b164ebf6bf3
split: validation
row: drop.py:with_answers
