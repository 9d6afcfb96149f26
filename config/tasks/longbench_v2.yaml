title: LongBench v2, questions on texts of 8,000 to 2 million words
paper: Bai et al. 2024
license: Apache-2.0
version: 1

id: "{{ row['_id'] }}"
prompt: |
  Read this text. A question about it follows.

  <text>
  {{ context | trim }}
  </text>

  Answer this multiple-choice question. You may reason first. End with a line of the form "Answer: X", where X is the letter of your choice.

  {{ question | trim }}
choices: ["{{ choice_A }}", "{{ choice_B }}", "{{ choice_C }}", "{{ choice_D }}"]
target: "{{ answer }}"
target_is: letter
subset: "{{ length }}"

hub: zai-org/LongBench-v2
revision: 2b48e494f2c7a2f0af81aae178e05c7e1dde0fe9
split: train
row: longbench_v2.py:shortened
arguments:
  max_characters: null # A longer text loses its middle.
