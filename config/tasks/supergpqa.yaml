title: SuperGPQA, graduate-level questions in 285 subfields
paper: M-A-P Team 2025
license: ODC-BY
version: 1

id: "{{ uuid }}"
prompt: |
  Answer this multiple-choice question. You may reason first. End with a line of the form "Answer: X", where X is the letter of your choice.

  {{ question | trim }}
choices: options
target: "{{ answer_letter }}"
target_is: letter
subset: "{{ discipline }}"

hub: m-a-p/SuperGPQA
revision: 4430d4458112c7d4497fdcf94d7cc223313d6acf
split: train
