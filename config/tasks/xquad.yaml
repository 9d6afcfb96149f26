title: XQuAD, answers taken from a passage
paper: Artetxe et al. 2019
license: CC BY-SA 4.0
version: 1

id: "{% if file is defined %}{{ file }}/{% endif %}{{ id }}" # All languages use the same ids.
prompt: |
  Answer the question from the passage. End with a line that starts with "Answer:" and holds only the shortest part of the passage that answers it.

  Passage: {{ context }}

  Question: {{ question }}
target: "{{ answers | map(attribute='text') }}"
scorer:
  - {name: exact, normalize: squad, after: "Answer:"}
  - {name: f1, normalize: squad, after: "Answer:"}
cluster: "{{ passage_number }}"
shots: {count: 0, by_subset: true, answer: "Answer: {{ answers[0].text }}"}

url: https://raw.githubusercontent.com/google-deepmind/xquad/7d30520c717524000f0d9d2f9c10a069acd9d285
sha256:
  xquad.en.json: e4c57d1c9143aaa1c5d265ba5987a65f4e69528d2a98f29d6e75019b10344f29
  xquad.zh.json: 691d0b3359bc6b8faa8de931dfdfe21d50a65861ae348e32a0d1a0190b0c8835
files: xquad.en.json
read: xquad.py:questions
