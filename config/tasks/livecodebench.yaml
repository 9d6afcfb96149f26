title: LiveCodeBench, dated problems from programming contests
paper: Jain et al. 2024
license: MIT for the makers' repository; the problems are from LeetCode, AtCoder and Codeforces
version: 1

id: "{{ question_id }}"
prompt: |
  Solve this problem in Python.

  {{ question_content }}

  {% if starter_code -%}
  Complete this code, and reply with the whole class in one code block.

  ```python
  {{ starter_code }}
  ```
  {%- else -%}
  The program must read from standard input and write to standard output. Reply with all of it in one code block.
  {%- endif %}
subset: "{{ difficulty }}"
scorer:
  name: code
  function: "{{ function }}"
  cases: ["{{ public_test_cases }}", "{{ private_test_cases }}"]
  timeout: 6
  memory_mb: 4096
  # The makers' evaluator gives every program these names and limits.
  prelude: |
    {% set modules = "string re datetime collections heapq bisect copy math random statistics itertools functools operator io sys json" -%}
    {% for module in modules.split() + ["builtins", "typing"] -%}
    from {{ module }} import *
    {% endfor -%}
    import {{ modules.split() | join(", ") }}
    sys.setrecursionlimit(50000)
    sys.set_int_max_str_digits(50000)

# Each file holds the problems that one release added. All six are release_v6.
url: https://huggingface.co/datasets/livecodebench/code_generation_lite/resolve/0fe84c3912ea0c4d4a78037083943e8f0c4dd505
sha256:
  test.jsonl: 2bd02b38beb48e8c46b5b9987095d999ff38cd8efc255ea5d58974317c48f63f
  test2.jsonl: 095df7c5daf15f882c51a9deb84085cff1e073495a5dbcf95015a564d485f3a3
  test3.jsonl: 28ed26cc83363ce3f1fe2d5fad9f8393077beb1907b167a31bd3b32f80801b79
  test4.jsonl: d711138ddaebfcf5f8ec6a4283ee677298c0f5c5d374a235af92aaf0584510da
  test5.jsonl: 7f77571c2a6df0c2a72a3277650309f67e01e0008e18117e624633df53f81214
  test6.jsonl: bb4c364f71921c4495a6ad15abe1a927350b720009f4933e2e71f8af0f6fd1f5
files: test*.jsonl
read: livecodebench.py:problems
row: livecodebench.py:in_window # Takes `arguments: {start_date: 2024-08-01, end_date: 2025-01-31}`.
