# store/ and scores.json were made from this config by evalmake 0.1.0 (commit 6032027), with make.py. Do not edit them.
# The address is part of a model's identity, so it is fixed, and the test's server is reached as a proxy.
models:
  routed:
    base_url: http://gateway.invalid/v1
    proxy: ${PROVIDER}
    model: chat
    headers: {x-model-version: "2", X-Api-Key: "${GATEWAY_KEY}"}
    price: {input: 1, output: 2}
  thinker: {base_url: "http://gateway.invalid/v1", proxy: "${PROVIDER}", model: thinker}
judges:
  judge:
    base_url: http://gateway.invalid/v1
    proxy: ${PROVIDER}
    model: judge
    headers: {x-portkey-provider: openai}
datasets:
  plain: &sums {path: sums.jsonl, prompt: "{{ question }}", target: "{{ answer }}", scorer: number}
  stopped: {<<: *sums, prompt: "Go on: {{ question }}", params: {stop: ["\nQ:"]}}
  short: {<<: *sums, prompt: "Briefly: {{ question }}", params: {max_tokens: 20}}
  repeated: {<<: *sums, repeats: 3}
  judged: {<<: *sums, scorer: judge}
  tools: {<<: *sums, functions: ["tools.py:add"], models: [routed]}
