title: HumanEval+, HumanEval with many more tests
paper: Liu et al. 2023
license: Apache-2.0
version: 1

id: "{{ task_id }}"
prompt: |
  Complete this Python function. Reply with the whole function in one code block.

  ```python
  {{ prompt | trim }}
  ```
scorer:
  - &all_tests
    name: code
    stub: "{{ prompt }}"
    function: "{{ entry_point }}"
    cases: ["{{ base_cases }}", "{{ plus_cases }}"]
    reference: "{{ prompt }}{{ canonical_solution }}"
    checker: "{{ checker }}"
    timeout: 1
    memory_mb: 4096
  - <<: *all_tests
    cases: "{{ base_cases }}"
    metric: base_accuracy

url: https://raw.githubusercontent.com/evalplus/humanevalplus_release/200defce9e3429d28ca215b6dd061c0f7f31c18b
sha256:
  HumanEvalPlus.jsonl.gz: 272720b90ac375502c8ed23cd791c2a93dfb22a911641a494da74a426c09f101
files: HumanEvalPlus.jsonl.gz
read: humaneval_plus.py:problems
