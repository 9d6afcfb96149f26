title: MMMLU, MMLU translated by people into 14 languages
paper: OpenAI 2024; Hendrycks et al. 2020
license: MIT
version: 1

prompt: |
  Answer this multiple-choice question. You may reason first. End with a line of the form "Answer: X", where X is the letter of your choice. Write that line in English.

  {{ Question | trim }}
choices: choices
target: "{{ Answer }}"
target_is: letter
cluster: "{{ original }}" # A question's translations are not independent.
average: macro
with_method:
  loglikelihood:
    prompt: "{{ Question | trim }}"
    weigh: letter

hub: openai/MMMLU
revision: 325a01dc3e173cac1578df94120499aaca2e2504
config: [AR_XY, BN_BD, DE_DE, ES_LA, FR_FR, HI_IN, ID_ID, IT_IT, JA_JP, KO_KR, PT_BR, SW_KE, YO_NG, ZH_CN]
row: mmmlu.py:question
