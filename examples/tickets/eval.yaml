models:
  words: {python: "models.py:by_words"}
  letters: {python: "models.py:by_letters"}
datasets:
  tickets:
    path: tickets.csv
    prompts:
      names: "Pick a team.\n- billing\n- shipping\n- account\nTicket: {{ text }}"
      topics: |-
        Pick a team.
        - billing: charges, fees, invoices, refunds, receipts, discounts, paying by card or bank
        - shipping: parcels, boxes, couriers, tracking, express delivery, orders that arrive late
        - account: passwords, login, signing in, profiles, email address, newsletter
        Ticket: {{ text }}
      examples: |-
        Pick a team.
        - billing: "You charged my card the wrong fee."
        - shipping: "The parcel with my order has not arrived."
        - account: "The login to my profile does not work."
        Ticket: {{ text }}
    target: "{{ team }}"
    scorer: classify
    primary: macro_f1
