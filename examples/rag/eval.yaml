models:
  rag: {python: "app.py:answer"}       # returns the response and its contexts
judges:
  overlap: {python: "judge.py:judge"}  # a stand-in that needs no key
datasets:
  support:
    path: questions.csv
    prompt: "{{ question }}"
    scorer:
      - name: judge
        mode: faithfulness             # to the contexts that `answer` returned
        labels: faithful               # a column with labels on a random half of the replies
      - name: judge
        mode: checklist
        criteria:
          has_fact: {criterion: 'Says "{{ fact }}".', weight: 3}
          guesses: {criterion: 'Says "probably".', weight: -1}
