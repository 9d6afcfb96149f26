title: MMMU, college questions with images in 30 subjects
paper: Yue et al. 2023
license: Apache-2.0
version: 1

prompt: |
  {% if choices -%}
  Answer this multiple-choice question. You may reason first. End with a line of the form "Answer: X", where X is the letter of your choice.
  {%- else -%}
  Answer this question. You may reason first. End with a line that starts with "Answer:" and holds only a number or a few words.
  {%- endif %}

  {{ question | trim }}
  {%- for choice in choices %}
  {{ "ABCDEFGHIJKLMNOPQRSTUVWXYZ"[loop.index0] }}. {{ choice }}
  {%- endfor %}
images: images
image_marker: "<image {n}>"
target: "{{ answers }}"
scorer: mmmu.py:score
subset: "{{ subject }}"

hub: MMMU/MMMU
revision: 98e6ac0cb9b7b2cd2c991b85a50762edc4aedc68
split: validation
config: [
  Accounting, Agriculture, Architecture_and_Engineering, Art, Art_Theory, Basic_Medical_Science, Biology, Chemistry,
  Clinical_Medicine, Computer_Science, Design, Diagnostics_and_Laboratory_Medicine, Economics, Electronics,
  Energy_and_Power, Finance, Geography, History, Literature, Manage, Marketing, Materials, Math,
  Mechanical_Engineering, Music, Pharmacy, Physics, Psychology, Public_Health, Sociology,
]
row: mmmu.py:question
