title: Arena-Hard 2.0, hard requests from users, with replies compared by a judge
paper: Li et al. 2024
license: Apache-2.0
version: 1

id: "{{ uid }}"
prompt: "{{ prompt }}"
scorer: {name: judge, mode: pairwise}
subset: "{{ subcategory }}"

url: https://raw.githubusercontent.com/lmarena/arena-hard-auto/196f6b826783b3da7310e361a805fa36f0be83f3/data/arena-hard-v2.0
sha256:
  question.jsonl: a75cef6623db6b27aec810497b059f0659705d7ff48dcbccc5bd5b130728ac73
files: question.jsonl
row: arena_hard.py:of_category
arguments:
  category: hard_prompt # Or creative_writing. The makers report the two apart.
