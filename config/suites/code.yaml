title: Writing and following Python. It needs the sandbox.

datasets:
  humaneval_plus: {task: humaneval_plus}
  mbpp_plus: {task: mbpp_plus}
  cruxeval_input: {task: cruxeval_input}
  cruxeval_output: {task: cruxeval_output}
groups:
  evalplus: [humaneval_plus, mbpp_plus]
  cruxeval: [cruxeval_input, cruxeval_output]
