title: Knowledge and arithmetic in many languages.

datasets:
  mmmlu: {task: mmmlu}
  mgsm: {task: mgsm}
  ceval: {task: ceval}
