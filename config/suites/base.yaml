title: For base models. All are scored by log-likelihood, so nothing is generated.

datasets:
  hellaswag: {task: hellaswag, method: loglikelihood}
  piqa: {task: piqa, method: loglikelihood}
  winogrande: {task: winogrande, method: loglikelihood}
  arc_easy: {task: arc_easy, method: loglikelihood}
  arc_challenge: {task: arc_challenge, method: loglikelihood}
  mmlu: {task: mmlu, method: loglikelihood}
  boolq: {task: boolq, method: loglikelihood}
  lambada: {task: lambada, method: loglikelihood}
groups:
  commonsense: [hellaswag, piqa, winogrande]
  knowledge: [arc_easy, arc_challenge, mmlu]
  reading: [boolq, lambada]
