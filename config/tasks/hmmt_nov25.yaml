title: HMMT November 2025, 30 competition problems
paper: Harvard-MIT Mathematics Tournament; Balunović et al. 2025
license: CC BY-NC-SA 4.0
version: 1

id: "{{ problem_idx }}"
prompt: |
  Solve this problem step by step, and put your final answer in \boxed{}.

  {{ problem }}
target: "{{ answer }}"
scorer: math

hub: MathArena/hmmt_nov_2025
revision: 118dbfb45c4c9467c672268ed55166642897aa46
split: train
