title: MMMU-Pro, with each question and its choices inside a picture
paper: Yue et al. 2024
license: Apache-2.0
version: 1

prompt: The image shows a multiple-choice question. Answer it. You may reason first. End with a line that starts with "Answer:" and holds the letter of your choice.
images: image
target: "{{ answer }}"
scorer: mmmu.py:score
subset: "{{ subject }}"

hub: MMMU/MMMU_Pro
revision: 0d7426df4ccb3d8704a992fe6850abee7c262127
config: vision
row: mmmu.py:with_choices
