models:
  scripted: {replay: agent.jsonl}   # a stand-in that needs no key; its tool calls really run
datasets:
  fixes:
    path: tasks.jsonl
    prompt: "{{ request }}"
    environment: {name: workspace, folder: project}
    scorer: {name: hidden_tests, tests: "{{ tests }}"}
