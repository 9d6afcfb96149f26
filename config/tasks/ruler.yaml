title: Retrieval from long texts in the manner of RULER, made at the lengths that you ask for
paper: Hsieh et al. 2024
license: The texts are made by evalmake
version: 1

prompt: |
  The text below hides some codes. A question about them follows it.

  {{ text }}

  {{ question }} Copy the words exactly, and write nothing else.
target: "{{ answers }}"
scorer: recall
subset: "{{ length }}"

path: ruler.jsonl
row: ruler.py:samples
arguments:
  lengths: [4096, 8192, 16384, 32768] # In tokens, of which 256 are left for the chat template and the reply.
  count: 20 # Samples of each of the five kinds, at each length.
