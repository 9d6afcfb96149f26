models:  # Made-up replies, so that this runs with no key. Put your own models in their place.
  careful: {replay: careful.jsonl}
  hasty: {replay: hasty.jsonl}
datasets:
  invoices:
    path: invoices.jsonl
    prompt: |
      Give this invoice as JSON, with vendor, date (YYYY-MM-DD), total (a number) and order (or null).

      {{ text }}
    target: "{{ fields }}"
    scorer:
      name: json
      schema:
        type: object
        required: [vendor, date, total]
        properties:
          vendor: {type: string}
          date: {type: string, format: date}
          total: {type: number}
          order: {type: [string, "null"]}
