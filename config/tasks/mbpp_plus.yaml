title: MBPP+, checked MBPP problems with many more tests
paper: Liu et al. 2023
license: Apache-2.0
version: 1

id: "{{ task_id }}"
prompt: |
  Solve this problem in Python. Reply with the whole program in one code block.

  {{ prompt | trim }}
scorer:
  - &all_tests
    name: code
    function: "{{ entry_point }}"
    cases: ["{{ base_cases }}", "{{ plus_cases }}"]
    reference: "{{ canonical_solution }}"
    checker: "{{ checker }}"
    timeout: 1
    memory_mb: 4096
  - <<: *all_tests
    cases: "{{ base_cases }}"
    metric: base_accuracy

url: https://raw.githubusercontent.com/evalplus/mbppplus_release/dadf43da556a00f7bacd71cb154f2932757d9144
sha256:
  MbppPlus.jsonl.gz: af43697e8791c4c149bdfd6b489d8b5412507551ac20e28a439f650b8225db63
files: MbppPlus.jsonl.gz
read: humaneval_plus.py:problems
