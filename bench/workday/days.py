"""What differs between the two days. The jobs themselves are the same."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Day:
    date: str
    # The day's change renames `old` to `new` in `files`, which are given as they stand before it.
    old: str
    new: str
    files: dict[str, str]
    upgrade_note: str
    moved: tuple[str, str]
    branch: str
    # The two orders that are handled in the app, one in each browser.
    orders: tuple[int, int]
    status: str
    remarks: tuple[str, str]
    # What is looked up on the web, thought over and remembered.
    topic: str
    ticket: int
    finding: str
    contact: str
    timezone: str
    # A product, and the stock that a count on the shelves found.
    recount: tuple[str, int]


DAY_ONE = Day(
    date="2026-03-02",
    old="cost",
    new="unit_price",
    files={
        "src/shop/product.py": "class Product:\n    name: str\n    cost: int\n",
        "src/shop/cart.py": "def total(items):\n    return sum(item.cost for item in items)\n",
        "src/shop/tax.py": "def tax(product, rate):\n    return round(product.cost * rate)\n",
        "src/shop/api/products.py": 'def show(product):\n    return {"cents": product.cost}\n',
        "src/shop/templates/product.html": "<p>{{ product.cost | money }}</p>\n",
        "tests/test_cart.py": "def test_total():\n    assert total([make(cost=250)]) == 250\n",
        "tests/test_tax.py": "def test_tax():\n    assert tax(make(cost=100), 0.2) == 20\n",
        "scripts/import_products.py": "for row in rows:\n    save(cost=int(row[1]))\n",
        "docs/products.md": "# Products\n\nA product's `cost` is in cents.\n",
        "README.md": "# Shop\n\nA small web shop. Each product has a name and a `cost`.\n",
    },
    upgrade_note="docs/upgrading/unit-price.md",
    moved=("notes/pricing.txt", "docs/pricing.md"),
    branch="rename-unit-price",
    orders=(1041, 1042),
    status="Shipped",
    remarks=("Left the warehouse this morning.", "Sent with the second van, in two boxes."),
    topic="rounding",
    ticket=212,
    finding="Tax is rounded once for each order, not for each line",
    contact="accounts@example.com",
    timezone="America/New_York",
    recount=("POT-2", 5),
)

DAY_TWO = Day(
    date="2026-03-03",
    old="zip_code",
    new="postcode",
    files={
        "src/shop/customer.py": "class Customer:\n    name: str\n    zip_code: str\n",
        "src/shop/shipping/zones.py": "def zone(customer):\n    return customer.zip_code[:2]\n",
        "src/shop/shipping/label.py": "def label(to):\n    return [to.name, to.zip_code]\n",
        "src/shop/api/customers.py": 'def show(who):\n    return {"area": who.zip_code}\n',
        "src/shop/static/checkout.js": "const area = form.elements.zip_code.value.trim();\n",
        "tests/test_customer.py": 'def test_blank():\n    assert not valid(make(zip_code=""))\n',
        "tests/shipping/test_zones.py": 'def test_zone():\n    assert zone(make(zip_code="N1"))\n',
        "scripts/export_customers.py": "for each in customers:\n    print(each.zip_code)\n",
        "docs/shipping.md": "# Shipping\n\nThe zone follows from the customer's `zip_code`.\n",
        "CONTRIBUTING.md": "# Contributing\n\nTest customers have a made-up `zip_code`.\n",
    },
    upgrade_note="docs/shipping/postcodes.md",
    moved=("notes/carriers.txt", "docs/carriers.md"),
    branch="rename-postcode",
    orders=(1043, 1044),
    status="On hold",
    remarks=("The address is incomplete.", "Waiting for the teapots to come back into stock."),
    topic="addresses",
    ticket=230,
    finding="A postcode may hold letters and a space, and some countries have none",
    contact="dispatch@example.com",
    timezone="Asia/Tokyo",
    recount=("MUG-1", 38),
)
