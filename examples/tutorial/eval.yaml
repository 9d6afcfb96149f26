models:
  old: {replay: old.csv}
  new: {replay: new.csv}
datasets:
  tickets:
    path: tickets.csv
    prompt: |
      Which team should get this ticket: billing, shipping or account?

      {{ text }}
    target: "{{ team }}"
    scorer: exact
