title: Following instructions that a program can check.

datasets:
  ifeval: {task: ifeval}
  ifbench: {task: ifbench}
