title: C-Eval, Chinese exam questions in 52 subjects
paper: Huang et al. 2023
license: CC BY-NC-SA 4.0
version: 1

id: "{{ file | default('ceval') }}/{{ id }}" # Each subject numbers its questions from 0.
prompt: |
  请回答下面的单项选择题。你可以先写出推理过程。最后一行请写成“Answer: X”，其中 X 是所选选项的字母。

  {{ question | trim }}
choices: ["{{ A }}", "{{ B }}", "{{ C }}", "{{ D }}"]
target: "{{ answer }}"
target_is: letter
average: macro
shots: {count: 0, split: dev, pick: first, by_subset: true}
with_method:
  loglikelihood:
    prompt: "{{ question | trim }}"
    weigh: letter
    shots: 5

hub: ceval/ceval-exam
revision: 617524a00b307ff6f9933702f724131fe12ca7ce
split: val
config: [
  accountant, advanced_mathematics, art_studies, basic_medicine, business_administration,
  chinese_language_and_literature, civil_servant, clinical_medicine, college_chemistry, college_economics,
  college_physics, college_programming, computer_architecture, computer_network, discrete_mathematics,
  education_science, electrical_engineer, environmental_impact_assessment_engineer, fire_engineer,
  high_school_biology, high_school_chemistry, high_school_chinese, high_school_geography, high_school_history,
  high_school_mathematics, high_school_physics, high_school_politics, ideological_and_moral_cultivation, law,
  legal_professional, logic, mao_zedong_thought, marxism, metrology_engineer, middle_school_biology,
  middle_school_chemistry, middle_school_geography, middle_school_history, middle_school_mathematics,
  middle_school_physics, middle_school_politics, modern_chinese_history, operating_system, physician,
  plant_protection, probability_and_statistics, professional_tour_guide, sports_science, tax_accountant,
  teacher_qualification, urban_and_rural_planner, veterinary_medicine,
]
