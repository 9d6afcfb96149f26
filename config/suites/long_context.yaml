title: Retrieval and understanding in long texts.

datasets:
  ruler: {task: ruler}
  longbench_v2: {task: longbench_v2}
