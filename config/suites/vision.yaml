title: College questions with images.

datasets:
  mmmu: {task: mmmu}
  mmmu_pro: {task: mmmu_pro}
  mmmu_pro_vision: {task: mmmu_pro_vision}
groups:
  pro: [mmmu_pro, mmmu_pro_vision] # The makers report this mean as MMMU-Pro.
