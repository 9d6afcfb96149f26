title: MMMU-Pro, harder questions with images and ten choices
paper: Yue et al. 2024
license: Apache-2.0
version: 1

prompt: |
  Answer this multiple-choice question. You may reason first. End with a line of the form "Answer: X", where X is the letter of your choice.

  {{ question | trim }}
choices: choices
images: images
image_marker: "<image {n}>"
target: "{{ answers }}"
target_is: letter
subset: "{{ subject }}"

hub: MMMU/MMMU_Pro
revision: 0d7426df4ccb3d8704a992fe6850abee7c262127
config: standard (10 options)
row: mmmu.py:question
