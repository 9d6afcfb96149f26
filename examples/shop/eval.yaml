models:
  recorded: {replay: replies.jsonl}
  # yours: {base_url: "http://localhost:8000/v1", model: Qwen/Qwen3-8B}
datasets:
  shop:
    path: orders.jsonl
    system: You work for a shop. Look up the customer's orders, do what they ask with your tools, and say what you did.
    prompt: "{{ request }}"
    environment: shop.py:Shop
    scorer: [shop.py:check, episode]
