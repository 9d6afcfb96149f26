"""A shop with a database. Each episode gets a `Shop` of its own, and the model calls its public methods."""

import sqlite3
from pathlib import Path


class Shop:
    def __init__(self, row):
        self._customer = row["customer"]
        self._database = sqlite3.connect(":memory:")
        self._database.row_factory = sqlite3.Row
        self._database.executescript(Path(__file__).with_name("shop.sql").read_text())

    def list_orders(self):
        """List the customer's orders, each with its id, item, address and status."""
        query = "SELECT id, item, address, status FROM orders WHERE customer = ?"
        return [dict(order) for order in self._database.execute(query, [self._customer])]

    def cancel_order(self, order_id: int):
        """Cancel an order that has not been shipped."""
        self._check_open(order_id)
        self._database.execute("UPDATE orders SET status = 'cancelled' WHERE id = ?", [order_id])
        return f"Order {order_id} is cancelled."

    def change_address(self, order_id: int, address: str):
        """Change where an order that has not been shipped is sent."""
        self._check_open(order_id)
        self._database.execute("UPDATE orders SET address = ? WHERE id = ?", [address, order_id])
        return f"Order {order_id} will be sent to {address}."

    def state(self):
        """The orders that differ from the start, by id."""
        changed = "SELECT * FROM orders EXCEPT SELECT * FROM orders_at_start"
        return {
            str(order["id"]): {"address": order["address"], "status": order["status"]}
            for order in self._database.execute(changed)
        }

    def close(self):
        self._database.close()

    def _check_open(self, order_id):
        """The model is told about an exception, and may try again."""
        order = next((order for order in self.list_orders() if order["id"] == order_id), None)
        if not order:
            raise ValueError(f"This customer has no order {order_id}.")
        if order["status"] != "open":
            raise ValueError(f"Order {order_id} is already {order['status']}.")


def check(state, row):
    """Right if exactly the expected orders have changed, and in the expected way."""
    return state == row["changes"]
