title: HMMT February 2025, 30 competition problems
paper: Harvard-MIT Mathematics Tournament; Balunović et al. 2025
license: CC BY-NC-SA 4.0
version: 1

id: "{{ problem_idx }}"
prompt: |
  Solve this problem step by step, and put your final answer in \boxed{}.

  {{ problem }}
target: "{{ answer }}"
scorer: math

hub: MathArena/hmmt_feb_2025
revision: 6fdc4277120810ff75aa22d2d5489b91f7a262a1
split: train
