"""The application under test. It stands for your own, which may call any model."""

KEYWORDS = {
    "billing": ["charge", "invoice", "refund", "payment"],
    "shipping": ["parcel", "deliver", "tracking", "courier"],
}


def route(prompt: str) -> str:
    """The team that should get a customer's message."""
    text = prompt.lower()
    for team, keywords in KEYWORDS.items():
        if any(keyword in text for keyword in keywords):
            return team
    return "account"
