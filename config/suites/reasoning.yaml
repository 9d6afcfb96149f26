title: For reasoning models. It needs no judge, but GPQA is gated.

datasets:
  math500: {task: math500}
  aime24: {task: aime24}
  aime25: {task: aime25}
  hmmt_feb25: {task: hmmt_feb25}
  gpqa: {task: gpqa}
  mmlu_pro: {task: mmlu_pro}
groups:
  math: [math500, aime24, aime25, hmmt_feb25]
  knowledge: [gpqa, mmlu_pro]
