title: τ-bench airline, in which an agent with tools serves a simulated customer
paper: Yao et al. 2024
license: MIT
version: 1

environment: tau.py:Episode
prompt: Hi! How can I help you today? # This is said to the simulated user, whose answer opens the conversation.
user: {opens: true, stop: "###STOP###"}
max_steps: 30
scorer: tau.py:check

path: tau.jsonl
row: tau.py:tasks
arguments: {domain: airline, split: test}
