title: NQ-open, search queries answered from memory
paper: Kwiatkowski et al. 2019; Lee et al. 2019
license: CC BY-SA 3.0
version: 1

prompt: |
  Answer this question. End with a line that starts with "Answer:" and holds only a name, a date, a number or a few words.

  Question: {{ question }}?
target: "{{ answer }}"
scorer:
  - {name: exact, normalize: squad, after: "Answer:"}
  - {name: f1, normalize: squad, after: "Answer:"}
shots: {count: 0, answer: "Answer: {{ answer[0] }}"}

url: https://raw.githubusercontent.com/google-research-datasets/natural-questions/fb26a3073b1fe636c97302890a27b491d6530130/nq_open
sha256:
  NQ-open.dev.jsonl: f15567f38099f3615f5b8a685c0aef449c11ad90d3da3735e8d1b98115b40616
files: NQ-open.dev.jsonl
