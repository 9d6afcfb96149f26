models:
  router: {python: "app.py:route"}
datasets:
  messages:
    path: messages.csv
    prompt: "{{ text }}"
    target: "{{ team }}"
    scorer: exact
    primary: accuracy      # the metric that decides the gate
