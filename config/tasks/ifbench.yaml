title: IFBench, 58 unusual instructions that a program can check
paper: Pyatkin et al. 2025
license: ODC-BY
version: 1

id: "{{ key }}"
prompt: "{{ prompt }}"
scorer: ifeval
primary: prompt_loose # The figure that the makers report.

url: https://raw.githubusercontent.com/allenai/IFBench/db69a6f05689830b0068b8f1529ebcfd2f3b164c/data
sha256:
  IFBench_test.jsonl: a2bf7b8e7ed11d39c65b4ec781da8b99663ed0121f97033d70fcecb61f8a9d85
files: IFBench_test.jsonl
